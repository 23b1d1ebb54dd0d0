package mock

import (
	"cmp"
	"crypto/md5"
	"encoding/hex"
	"io"
	"time"
)

const (
	maxUpload     = 8 << 30
	maxUploadPart = 64 << 20
)

// An upload is a file of OpenAI's that arrives in parts.
type upload struct {
	id, name, purpose, status string
	size                      int64
	created                   time.Time
	lifetime                  time.Duration // that of the file
	parts                     table[*spool]
	file                      object // nil until the upload is completed
}

var uploadRoutes = map[string]storeRoute{
	"POST /uploads":               {jsonBody("bytes", "filename", "mime_type", "purpose", "expires_after"), createUpload},
	"POST /uploads/{id}/parts":    {formBody("data", maxUploadPart), onPendingUpload(addUploadPart)},
	"POST /uploads/{id}/complete": {jsonBody("part_ids", "md5"), onPendingUpload(completeUpload)},
	"POST /uploads/{id}/cancel":   {serve: onPendingUpload(cancelUpload)},
}

func createUpload(c *storeCall) (object, *refusal) {
	u := &upload{
		id: c.account.newStoredID("upload_"), name: c.body.Get("filename").Str, purpose: c.body.Get("purpose").Str,
		status: "pending", size: c.body.Get("bytes").Int(), created: time.Now(),
	}
	if u.name == "" || c.body.Get("mime_type").Str == "" || u.size > maxUpload {
		return nil, badRequest("An upload needs a filename, a mime_type and at most %d bytes.", int64(maxUpload))
	}
	lifetime, refused := openAILifetime(c.body.Get("expires_after.anchor").Str, c.body.Get("expires_after.seconds").Raw)
	refused = cmp.Or(refused, checkOpenAIFile(u.name, u.purpose, u.size))
	if refused != nil {
		return nil, refused
	}
	u.lifetime = lifetime
	c.store.uploads.add(u.id, u)
	return u.describe(), nil
}

func (u *upload) describe() object {
	return object{
		"object": "upload", "id": u.id, "filename": u.name, "purpose": u.purpose, "bytes": u.size, "status": u.status,
		"created_at": u.created.Unix(), "expires_at": u.created.Add(time.Hour).Unix(), "file": u.file,
	}
}

func onPendingUpload(serve func(*storeCall, *upload) (object, *refusal)) func(*storeCall) (object, *refusal) {
	return func(c *storeCall) (object, *refusal) {
		u := c.store.uploads.byID[c.id()]
		switch {
		case u == nil:
			return nil, noSuch("upload", c.id())
		case u.status != "pending":
			return nil, badRequest("The upload is already %s.", u.status)
		}
		return serve(c, u)
	}
}

func addUploadPart(c *storeCall, u *upload) (object, *refusal) {
	id := c.account.newStoredID("part_")
	u.parts.add(id, c.form.content)
	return object{"object": "upload.part", "id": id, "upload_id": u.id, "created_at": time.Now().Unix()}, nil
}

func completeUpload(c *storeCall, u *upload) (object, *refusal) {
	var parts []io.Reader
	var size int64
	for _, id := range c.body.Get("part_ids").Array() {
		part := u.parts.byID[id.Str]
		if part == nil {
			return nil, badRequest("The upload has no part '%s'.", id.Str)
		}
		parts, size = append(parts, part.reader()), size+part.size
	}
	if size != u.size {
		return nil, badRequest("The parts have %d bytes, but the upload was created for %d.", size, u.size)
	}
	content, sum := &spool{}, md5.New()
	if _, err := io.Copy(io.MultiWriter(content, sum), io.MultiReader(parts...)); err != nil {
		return nil, &refusal{kind: ServerError, reason: err.Error()}
	}
	stated := c.body.Get("md5").Str
	if stated != "" && stated != hex.EncodeToString(sum.Sum(nil)) {
		return nil, badRequest("The md5 checksum does not match the parts.")
	}
	u.file = c.account.addOpenAIFile(u.name, u.purpose, u.lifetime, content).describe()
	u.status, u.parts = "completed", table[*spool]{}
	return u.describe(), nil
}

func cancelUpload(_ *storeCall, u *upload) (object, *refusal) {
	u.status, u.parts = "cancelled", table[*spool]{}
	return u.describe(), nil
}
