// Workers shares photos among the members of a group, which come and go, while a puller collects
// their thumbnails. Each album stays in order throughout.
//
//	go run ./examples/workers
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/mq/mq"
)

// Photo is one picture of an album.
type Photo struct {
	Album  string
	Number int
}

// MessageKey keeps each album in order, whichever members work on it.
func (p Photo) MessageKey() string { return p.Album }

const (
	uploaded mq.Topic[Photo] = "photos.uploaded"
	resized  mq.Topic[Photo] = "photos.resized"

	group = "resizers"
)

func main() {
	m := mq.NewMQ()
	if err := errors.Join(run(context.Background(), m, os.Stdout), m.Close()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, m *mq.MQ, out io.Writer) error {
	gallery, err := resized.Pull(m)
	if err != nil {
		return err
	}
	// A declared group keeps its messages until it has members.
	if err := m.DeclareGroup(ctx, group, string(uploaded)); err != nil {
		return err
	}
	photos := holidayPhotos()
	if err := uploaded.PublishBatch(ctx, m, photos); err != nil {
		return err
	}
	fmt.Fprintf(out, "%d photos wait for the group's first member\n", m.Stats().Backlog)

	first, err := join(m)
	if err != nil {
		return err
	}
	second, err := join(m)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%d members share them\n", second.Stats().Members)

	albums := make(map[string][]int)
	if err := collect(ctx, gallery, albums, len(photos)/2); err != nil {
		return err
	}
	if err := first.Unsubscribe(); err != nil {
		return err
	}
	fmt.Fprintf(out, "halfway one leaves, and %d does the rest\n", second.Stats().Members)
	if err := collect(ctx, gallery, albums, len(photos)/2); err != nil {
		return err
	}

	for _, album := range slices.Sorted(maps.Keys(albums)) {
		fmt.Fprintf(out, "pulled from %-6s %v\n", album, albums[album])
	}
	return nil
}

func holidayPhotos() (photos []Photo) {
	for _, album := range []string{"alps", "beach", "city", "desert"} {
		for number := range 6 {
			photos = append(photos, Photo{album, number + 1})
		}
	}
	return photos
}

// join adds a member that resizes two photos at a time.
func join(m *mq.MQ) (*mq.Subscription, error) {
	return uploaded.Subscribe(m, func(ctx context.Context, msg mq.Message[Photo]) error {
		time.Sleep(20 * time.Millisecond) // the resizing
		return resized.Publish(ctx, m, msg.Value)
	}, mq.WithGroup(group), mq.WithConcurrency(2))
}

// collect pulls n photos into their albums.
func collect(ctx context.Context, gallery *mq.Puller[Photo], albums map[string][]int, n int) error {
	for n > 0 {
		deliveries, err := gallery.Receive(ctx, n)
		if err != nil {
			return err
		}
		for _, d := range deliveries {
			albums[d.Value.Album] = append(albums[d.Value.Album], d.Value.Number)
			if err := d.Ack(); err != nil {
				return err
			}
		}
		n -= len(deliveries)
	}
	return nil
}
