package preset

import (
	"compress/gzip"
	"compress/zlib"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// Negotiate narrows the Accept-Encoding of an outgoing request to what Decode
// can undo. Where the answer will be read for its usage the header goes, so
// that net/http asks for gzip and hands back plain bytes, which suit any client.
func (c *Call) Negotiate(h http.Header) {
	switch offers := h["Accept-Encoding"]; {
	case len(offers) == 0:
	case c.kind.work != noWork || c.ThrottledAs200:
		delete(h, "Accept-Encoding")
	case acceptsGzip(strings.Join(offers, ",")):
		h.Set("Accept-Encoding", "gzip")
	default:
		h.Set("Accept-Encoding", "identity")
	}
}

func acceptsGzip(offers string) bool {
	for offer := range strings.SplitSeq(strings.ToLower(offers), ",") {
		if name, weight, _ := strings.Cut(offer, ";"); strings.TrimSpace(name) == "gzip" {
			q, err := strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(weight), "q="), 64)
			return err != nil || q > 0
		}
	}
	return false
}

// Decode turns a gzip or deflate response into a plain one, as it is read. It
// reports whether the body is now plain; any other encoding is left alone.
func Decode(resp *http.Response) bool {
	d := decoder{body: resp.Body}
	switch strings.ToLower(resp.Header.Get("Content-Encoding")) {
	case "", "identity":
		return true
	case "gzip":
		d.open = func(r io.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) }
	case "deflate":
		d.open = zlib.NewReader
	default:
		return false
	}
	resp.Header.Del("Content-Encoding")
	resp.Body, resp.Uncompressed = &d, true
	forgetLength(resp)
	return true
}

func forgetLength(resp *http.Response) {
	resp.Header.Del("Content-Length")
	resp.ContentLength = -1
}

// decoder opens its decompressor at the first Read, because opening one waits for bytes.
type decoder struct {
	body  io.ReadCloser
	open  func(io.Reader) (io.ReadCloser, error)
	plain io.Reader
	err   error
}

func (d *decoder) Read(p []byte) (int, error) {
	if d.plain == nil && d.err == nil {
		d.plain, d.err = d.open(d.body)
	}
	if d.err != nil {
		return 0, d.err
	}
	return d.plain.Read(p)
}

func (d *decoder) Close() error { return d.body.Close() }
