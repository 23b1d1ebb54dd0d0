package gateway

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/textproto"

	"github.com/quorate/quorate/api/handler"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/provider/registry"
	"github.com/quorate/quorate/quota"
)

// A file goes to its provider byte for byte, as it comes. The exception is a batch's file, whose requests decide its
// account and must be rewritten. It waits in a spool, as does a file that may yet turn out to be one. A file that
// passes unread is no way round a budget, because a batch reads it from its provider.

const (
	fileField, purposeField = "file", "purpose"
	// peekBytes is the start of a form from which the gateway tells whether it may have a batch's file.
	peekBytes = 16 << 10
	// A batch's form may have maxFormFields besides its file, of maxFieldBytes each.
	maxFormFields = 16
	maxFieldBytes = 4 << 10
)

func (s *storageCall) uploadFile() error {
	request, batchPurpose := s.callersRequest(), s.storage.BatchLayout().FilePurpose
	_, parameters, _ := mime.ParseMediaType(s.caller.r.Header.Get("Content-Type"))
	body := bufio.NewReaderSize(s.upload, peekBytes)
	start, _ := body.Peek(peekBytes) // An error comes again with the next read.
	request.body = body
	if batchPurpose == "" || !mayHaveBatch(start, parameters["boundary"], batchPurpose) {
		return s.createObject(request)
	}

	whole, err := s.spoolFrom(body, maxFileBytes)
	if err != nil {
		return err
	}
	defer whole.Close()
	form := &uploadForm{open: whole.Reader, boundary: parameters["boundary"]}
	if err := form.readFields(); err != nil {
		return handler.Problemf(wire.Invalid, "the form cannot be read: %v", err)
	}
	request.setBody(whole)
	if form.purpose != batchPurpose {
		return s.createObject(request)
	}
	if form.fileBytes > maxBatchBytes {
		return tooLarge(maxBatchBytes)
	}
	return s.uploadBatchFile(form, request)
}

// mayHaveBatch reports false if the start of a form shows another purpose, or else a file that is no JSON Lines.
func mayHaveBatch(start []byte, boundary, batchPurpose string) bool {
	form := multipart.NewReader(bytes.NewReader(start), boundary)
	for {
		part, err := form.NextRawPart()
		if err != nil {
			return boundary != "" && len(start) == peekBytes
		}
		content, err := io.ReadAll(part)
		switch text := bytes.TrimLeft(content, " \t\r\n\xef\xbb\xbf"); {
		case part.FormName() == purposeField:
			return err != nil || string(content) == batchPurpose
		case part.FormName() == fileField && (err != nil || len(start) == peekBytes):
			return len(text) == 0 || text[0] == '{'
		}
	}
}

// uploadBatchFile sends a batch's file to the first account that can run it. request has the form as it came.
func (s *storageCall) uploadBatchFile(form *uploadForm, request accountRequest) error {
	batch := &batchReader{storageCall: s, open: form.openFile}
	err := batch.survey()
	if err != nil && batch.requests == 0 && s.takesForeignBatches() {
		return s.createObject(request)
	}
	var plans []batchPlan
	if err == nil {
		plans, err = batch.plans()
	}
	if err != nil {
		return err
	}
	plan := plans[0]
	rewritten, err := s.newSpool()
	if err != nil {
		return err
	}
	defer rewritten.Close()
	contentType, err := form.rewrite(rewritten, func(file io.Writer) error { return batch.rewrite(plan, file) })
	if err != nil {
		return err
	}
	request.header.Set("Content-Type", contentType)
	request.setBody(rewritten)
	part := plan[0]
	var summary *quota.FileSummary
	if part.isBounded() { // Any other file is read again for its batch, since its model may have a price by then.
		summary = &quota.FileSummary{Route: part.Route, Model: part.Model, Endpoint: batch.path, Workload: *part.workload}
	}
	return s.createObjectAt(s.clientFor(part.Target), request, summary)
}

// takesForeignBatches reports whether a batch's file in an unknown layout may pass unread. So it may for a provider
// with a batch API of its own, which passes only unmetered, unless the file could name models that the agent lacks.
func (s *storageCall) takesForeignBatches() bool {
	target, err := s.targetForNewObject()
	if err != nil || registry.Lookup(target.Provider).Stores {
		return false
	}
	restricted, err := restrictsRoutes(s.ctx(), s.gateway.node, s.options.request.Agent)
	return err == nil && !restricted
}

// uploadForm is a multipart form with one file, which can be read again and again.
type uploadForm struct {
	open     func() io.Reader
	boundary string

	// readFields sets the rest. fields has the name and the value of each part but the file.
	fields                      [][2]string
	purpose, fileName, fileType string
	fileBytes                   int64
}

func (f *uploadForm) readFields() error {
	files := 0
	for form := multipart.NewReader(f.open(), f.boundary); ; {
		part, err := form.NextRawPart()
		switch {
		case err == io.EOF && files == 1: //nolint:errorlint // A wrapped EOF means that the form has no end.
			return nil
		case err == io.EOF: //nolint:errorlint // As above.
			return errors.New("it must have one part named " + fileField)
		case err != nil:
			return err
		case part.FormName() == fileField:
			files++
			f.fileName, f.fileType = part.FileName(), part.Header.Get("Content-Type")
			f.fileBytes, err = io.Copy(io.Discard, part)
		default:
			err = f.addField(part)
		}
		if err != nil {
			return err
		}
	}
}

func (f *uploadForm) addField(part *multipart.Part) error {
	value, err := io.ReadAll(io.LimitReader(part, maxFieldBytes+1))
	name := part.FormName()
	switch {
	case len(value) > maxFieldBytes || len(f.fields) == maxFormFields:
		return errors.New("it has too many fields, or one that is too long")
	case name == purposeField && f.purpose != "":
		return errors.New("it gives its purpose twice")
	case name == purposeField:
		f.purpose = string(value)
	}
	f.fields = append(f.fields, [2]string{name, string(value)})
	return err
}

func (f *uploadForm) openFile() (io.Reader, error) {
	for form := multipart.NewReader(f.open(), f.boundary); ; {
		part, err := form.NextRawPart()
		if err != nil || part.FormName() == fileField {
			return part, err
		}
	}
}

// rewrite writes the form with another file, and returns its new content type. It makes every header anew, so that the
// provider cannot read the form in another way than the gateway has.
func (f *uploadForm) rewrite(to io.Writer, writeFile func(io.Writer) error) (contentType string, err error) {
	form := multipart.NewWriter(to)
	for _, field := range f.fields {
		err = cmp.Or(err, form.WriteField(field[0], field[1]))
	}
	file, partErr := form.CreatePart(textproto.MIMEHeader{
		"Content-Disposition": {multipart.FileContentDisposition(fileField, f.fileName)},
		"Content-Type":        {cmp.Or(f.fileType, "application/octet-stream")},
	})
	if err = cmp.Or(err, partErr); err != nil {
		return "", err
	}
	return form.FormDataContentType(), cmp.Or(writeFile(file), form.Close())
}
