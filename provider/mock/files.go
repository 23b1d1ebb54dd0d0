package mock

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	maxOpenAIFile    = 512 << 20
	maxAnthropicFile = 500 << 20
	maxBatchFile     = 200 << 20
	maxFormField     = 4 << 10
	openAIFilesPage  = 10_000
	// filesBeta is the beta under which Anthropic's list of files pages by ids.
	filesBeta = "files-api-2025-04-14"
	anyBytes  = "application/octet-stream"
)

// A storedFile is a file at either vendor. Only OpenAI's have a purpose.
type storedFile struct {
	id, name, mediaType, purpose string
	format                       Dialect
	created                      time.Time
	lifetime                     time.Duration // 0 if it has none. It is only reported: a file stays until deleted.
	downloadable                 bool
	content                      *spool
}

var openAIFileRoutes = map[string]storeRoute{
	"POST /files": {
		formBody("file", maxOpenAIFile, "purpose", "expires_after[anchor]", "expires_after[seconds]"), createOpenAIFile,
	},
	"GET /files":              {serve: listOpenAIFiles},
	"GET /files/{id}":         {serve: onFile(getFile)},
	"GET /files/{id}/content": {serve: onFile(downloadFile)},
	"DELETE /files/{id}":      {serve: onFile(deleteFile)},
}

var anthropicFileRoutes = map[string]storeRoute{
	"POST /files":             {formBody("file", maxAnthropicFile, "expires_in_seconds"), createAnthropicFile},
	"GET /files":              {serve: listAnthropicFiles},
	"GET /files/{id}":         {serve: onFile(getFile)},
	"GET /files/{id}/content": {serve: onFile(downloadFile)},
	"DELETE /files/{id}":      {serve: onFile(deleteFile)},
}

// AllowDownload lets a file be downloaded. Anthropic allows that only for the files that its tools have made.
func (a *Account) AllowDownload(fileID string) error {
	a.store.mu.Lock()
	defer a.store.mu.Unlock()
	f := a.store.files.byID[fileID]
	if f == nil {
		return fmt.Errorf("mock: the account has no file %q", fileID)
	}
	f.downloadable = true
	return nil
}

// Files returns the ids of the account's files, oldest first.
func (a *Account) Files() []string {
	a.store.mu.Lock()
	defer a.store.mu.Unlock()
	return slices.Clone(a.store.files.ids)
}

// A form is a multipart body with one file.
type form struct {
	fields          map[string]string
	name, mediaType string
	content         *spool
}

// formBody returns a reader of a form that has one file of up to maxSize bytes, and may have the other fields once.
func formBody(fileField string, maxSize int64, others ...string) func(*storeCall) *refusal {
	return func(c *storeCall) *refusal {
		parts, err := c.http.MultipartReader()
		if err != nil {
			return badRequest("The body must be multipart/form-data.")
		}
		c.form = &form{fields: map[string]string{}}
		for {
			part, err := parts.NextRawPart()
			if err == io.EOF { //nolint:errorlint // A form that is cut short gives an error that wraps io.EOF.
				break
			}
			if err != nil {
				return unreadable(err)
			}
			name := part.FormName()
			_, repeated := c.form.fields[name]
			switch {
			case name == fileField && part.FileName() != "" && c.form.content == nil:
				c.form.name, c.form.content = part.FileName(), &spool{}
				c.form.mediaType = cmp.Or(part.Header.Get("Content-Type"), anyBytes)
				_, err = io.Copy(c.form.content, http.MaxBytesReader(nil, part, maxSize))
			case slices.Contains(others, name) && !repeated:
				var value []byte
				value, err = io.ReadAll(http.MaxBytesReader(nil, part, maxFormField))
				c.form.fields[name] = string(value)
			default:
				err = errors.New("the form's field '" + name + "' is unexpected")
			}
			if err != nil {
				return unreadable(err)
			}
		}
		if c.form.content == nil {
			return badRequest("'%s' is a required property.", fileField)
		}
		return nil
	}
}

// fileLifetime reads a number of seconds from an hour to maxDays. It returns 0 for an empty text.
func fileLifetime(seconds string, maxDays int64) (time.Duration, *refusal) {
	const hour, day = 3600, 86_400
	n, err := strconv.ParseInt(seconds, 10, 64)
	if seconds != "" && (err != nil || n < hour || n > maxDays*day) {
		return 0, badRequest("A file's lifetime must be from %d to %d seconds.", hour, maxDays*day)
	}
	return time.Duration(n) * time.Second, nil
}

// openAILifetime reads the two members of an `expires_after`.
func openAILifetime(anchor, seconds string) (time.Duration, *refusal) {
	if (anchor != "" || seconds != "") && (anchor != "created_at" || seconds == "") {
		return 0, badRequest("expires_after needs seconds, and the anchor 'created_at'.")
	}
	return fileLifetime(seconds, 30)
}

func checkOpenAIFile(name, purpose string, size int64) *refusal {
	purposes := []string{"assistants", "batch", "fine-tune", "vision", "user_data", "evals"}
	switch {
	case !slices.Contains(purposes, purpose):
		return badRequest("'%s' is not one of %q - 'purpose'", purpose, purposes)
	case size <= 0:
		return badRequest("File is empty.")
	case purpose == "batch" && !strings.HasSuffix(name, ".jsonl"):
		return badRequest("Invalid file format for Batch API. Must be .jsonl")
	case purpose == "batch" && size > maxBatchFile:
		return badRequest("A file for the Batch API may have at most %d bytes.", maxBatchFile)
	}
	return nil
}

// addOpenAIFile stores a file. The caller holds the store's mutex.
func (a *Account) addOpenAIFile(name, purpose string, lifetime time.Duration, content *spool) *storedFile {
	if strings.HasPrefix(purpose, "batch") {
		lifetime = cmp.Or(lifetime, 30*24*time.Hour)
	}
	f := &storedFile{
		id: a.newStoredID("file-"), name: name, mediaType: anyBytes, purpose: purpose, format: OpenAI, created: time.Now(),
		lifetime: lifetime, downloadable: purpose != "assistants", content: content,
	}
	a.store.files.add(f.id, f)
	return f
}

func createOpenAIFile(c *storeCall) (object, *refusal) {
	fields := c.form.fields
	lifetime, refused := openAILifetime(fields["expires_after[anchor]"], fields["expires_after[seconds]"])
	refused = cmp.Or(refused, checkOpenAIFile(c.form.name, fields["purpose"], c.form.content.size))
	if refused != nil {
		return nil, refused
	}
	return c.account.addOpenAIFile(c.form.name, fields["purpose"], lifetime, c.form.content).describe(), nil
}

func createAnthropicFile(c *storeCall) (object, *refusal) {
	const maxName = 255
	if len(c.form.name) > maxName || strings.ContainsAny(c.form.name, `<>:"|?*\/`) {
		return nil, badRequest("The file's name is too long, or has a forbidden character.")
	}
	lifetime, refused := fileLifetime(c.form.fields["expires_in_seconds"], 90)
	if refused != nil {
		return nil, refused
	}
	f := &storedFile{
		id: c.account.newStoredID("file_"), name: c.form.name, mediaType: c.form.mediaType, format: Anthropic,
		created: time.Now(), lifetime: lifetime, content: c.form.content,
	}
	c.store.files.add(f.id, f)
	return f.describe(), nil
}

func (f *storedFile) describe() object {
	var expires time.Time
	if f.lifetime > 0 {
		expires = f.created.Add(f.lifetime)
	}
	if f.format == Anthropic {
		return object{
			"type": "file", "id": f.id, "filename": f.name, "mime_type": f.mediaType, "size_bytes": f.content.size,
			"created_at": textTime(f.created), "expires_at": textTime(expires), "downloadable": f.downloadable,
		}
	}
	return object{
		"object": "file", "id": f.id, "filename": f.name, "purpose": f.purpose, "bytes": f.content.size,
		"created_at": f.created.Unix(), "expires_at": unixTime(expires), "status": "processed", "status_details": nil,
	}
}

// textTime and unixTime return a time as Anthropic and OpenAI write it. The zero time is null.
func textTime(t time.Time) any {
	if t.IsZero() {
		return nil
	}
	return t.UTC().Format("2006-01-02T15:04:05.000000Z")
}

func unixTime(t time.Time) any {
	if t.IsZero() {
		return nil
	}
	return t.Unix()
}

func (s *store) describeFile(id string) object { return s.files.byID[id].describe() }

func listOpenAIFiles(c *storeCall) (object, *refusal) {
	query := c.http.URL.Query()
	ids := c.store.files.idsWhere(func(f *storedFile) bool {
		return f.format == OpenAI && f.purpose == cmp.Or(query.Get("purpose"), f.purpose)
	})
	return openAIPage(query, ids, openAIFilesPage, openAIFilesPage, c.store.describeFile)
}

func listAnthropicFiles(c *storeCall) (object, *refusal) {
	ids := c.store.files.idsWhere(func(f *storedFile) bool { return f.format == Anthropic })
	if strings.Contains(strings.Join(c.http.Header.Values("Anthropic-Beta"), ","), filesBeta) {
		return anthropicPage(c.http.URL.Query(), ids, c.store.describeFile)
	}
	return anthropicTokenPage(c.http.URL.Query(), ids, c.store.describeFile)
}

// onFile returns a route's function that finds the file in the path first.
func onFile(serve func(*storeCall, *storedFile) (object, *refusal)) func(*storeCall) (object, *refusal) {
	return func(c *storeCall) (object, *refusal) {
		f := c.store.files.byID[c.id()]
		if f == nil || f.format != c.dialect.spec().format {
			return nil, noSuch("file", c.id())
		}
		return serve(c, f)
	}
}

func getFile(_ *storeCall, f *storedFile) (object, *refusal) { return f.describe(), nil }

func downloadFile(c *storeCall, f *storedFile) (object, *refusal) {
	if !f.downloadable {
		return nil, badRequest("The file '%s' is not downloadable.", f.id)
	}
	c.download, c.downloadType = f.content, f.mediaType
	return nil, nil
}

func deleteFile(c *storeCall, f *storedFile) (object, *refusal) {
	c.store.files.remove(f.id)
	if f.format == Anthropic {
		return object{"type": "file_deleted", "id": f.id}, nil
	}
	return object{"object": "file", "id": f.id, "deleted": true}, nil
}
