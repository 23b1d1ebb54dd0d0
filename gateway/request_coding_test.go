package gateway

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/quorate/quorate/provider/mock"
)

func compressed(t *testing.T, coding, text string) string {
	t.Helper()
	var out bytes.Buffer
	var w io.WriteCloser = gzip.NewWriter(&out)
	if coding == "zstd" {
		encoder, err := zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
		check(t, err)
		w = encoder
	}
	_, err := io.WriteString(w, text)
	check(t, err)
	check(t, w.Close())
	return out.String()
}

func TestACompressedBodyIsServedWithinTheLimitOnItsPlainSize(t *testing.T) {
	const limit = 200_000
	u := listen(t, mock.OpenAI)
	r := openWith(t, 1, Config{MaxBodyBytes: limit}, targets(u.target("a", oneSlot)))
	short := chat("real", "") // It has the model that the provider gets.
	fits := short + strings.Repeat(" ", limit-len(short))
	for _, coding := range []string{"gzip", "zstd"} {
		post := func(body string) answer { return r.post(chatURL, body, "Content-Encoding", strings.ToUpper(coding)) }
		inTwoFrames := compressed(t, coding, short[:20]) + compressed(t, coding, short[20:])
		for body, plain := range map[string]string{
			compressed(t, coding, short): short, compressed(t, coding, fits): fits, inTwoFrames: short,
		} {
			equal(t, post(body).status, http.StatusOK)
			equal(t, string(u.last().Request.Body) == plain, true)
			equal(t, u.last().Request.Header.Get("Content-Encoding"), "")
		}

		r.expectRefusal(post(compressed(t, coding, fits+" ")), 413, "body_too_large", "200000 bytes")
		whole := compressed(t, coding, short)
		damaged := whole[:len(whole)-1] + string([]byte{^whole[len(whole)-1]})
		for _, body := range []string{short, whole[:len(whole)/2], whole[:len(whole)-2], damaged, whole + "and more"} {
			r.expectRefusal(post(body), 400, "invalid", "could not be read")
		}
	}

	// These frames hold nothing, and this header asks for a window of 128 MiB.
	const emptyFrame, largeWindow = "\x28\xb5\x2f\xfd\x20\x00\x01\x00\x00", "\x28\xb5\x2f\xfd\x00\x88\x01\x00\x00"
	post := func(body string) answer { return r.post(chatURL, body, "Content-Encoding", "zstd") }
	r.expectRefusal(post(strings.Repeat(emptyFrame, 40_000)), 413, "body_too_large", "200000 bytes")
	r.expectRefusal(post(largeWindow), 400, "invalid", "window is above 8 MiB")
	r.expectRefusal(post(emptyFrame+largeWindow), 400, "invalid", "could not be read")
	equal(t, u.calls(), 6)
	r.expectNoLeak()
}
