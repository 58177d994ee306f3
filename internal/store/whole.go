package store

import (
	"context"
	"fmt"
	"io"
)

// ReadRange fills buffer from the object at offset.
func ReadRange(ctx context.Context, from Reader, object Object, offset int64, buffer []byte) error {
	// Reading on to io.EOF lets the store report a change.
	body, err := from.Open(ctx, object, offset, int64(len(buffer)))
	if err != nil {
		return err
	}
	defer body.Close()
	if _, err = io.ReadFull(body, buffer); err == nil {
		_, err = io.Copy(io.Discard, body)
	}
	if err != nil {
		return fmt.Errorf("read %d bytes at offset %d of %s: %w", len(buffer), offset, from.URL(object.Key), err)
	}
	return nil
}

// ReadAll returns the content of a small object.
func ReadAll(ctx context.Context, from Reader, key string) ([]byte, error) {
	object, err := from.Stat(ctx, key)
	if err != nil {
		return nil, err
	}
	content := make([]byte, object.Size)
	return content, ReadRange(ctx, from, object, 0, content)
}

// WriteAll writes a small object, in place of any other.
func WriteAll(ctx context.Context, to Writer, key string, content []byte) error {
	return WriteWith(ctx, to, key, func(out io.Writer) error {
		_, err := out.Write(content)
		return err
	})
}

// WriteWith makes an object of what write gives it.
func WriteWith(ctx context.Context, to Writer, key string, write func(io.Writer) error) error {
	upload, err := to.Create(ctx, key)
	if err != nil {
		return err
	}
	defer upload.Abort()
	if err := write(upload); err != nil {
		return err
	}
	return upload.Finish()
}

// DeleteAll removes every object whose key starts with the prefix.
func DeleteAll(ctx context.Context, from Store, prefix string) error {
	for object, err := range from.List(ctx, Query{Prefix: prefix}) {
		if err == nil {
			err = from.Delete(ctx, object.Key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Join returns the key of a name in a folder. Unlike path.Join it cleans nothing, since "a//b"
// and "a/b" are different objects.
func Join(folder, name string) string {
	if folder == "" || folder[len(folder)-1] == '/' {
		return folder + name
	}
	return folder + "/" + name
}
