package embedded

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/redis/go-redis/v9"
)

// lockPatience is how long a file may stay locked and unchanged before those who wait for it give up.
var lockPatience = 10 * time.Second

// grant is the outcome of a wait for a file's lock.
type grant struct {
	lock *flock.Flock
	err  error
}

// waiter is one goroutine's wait for a group.
type waiter struct {
	*group
	since time.Time
}

func (w waiter) takeTurn(ctx context.Context) error {
	_, err := await(ctx, w, w.turn)
	return err
}

// takeLock queues in the kernel: a crowd that polled would take the processor from the holder.
func (w waiter) takeLock(ctx context.Context) error {
	for {
		lock := flock.New(w.lockPath(), flock.SetPermissions(fileMode))
		locked, err := lock.TryLock()
		if errors.Is(err, fs.ErrNotExist) { // the folder was removed while in use
			if err = os.MkdirAll(filepath.Dir(w.file.path), dirMode); err == nil {
				locked, err = lock.TryLock()
			}
		}
		if locked || err != nil {
			w.held = lock
			return err
		}
		if w.queued == nil {
			w.queued = make(chan grant)
			go queue(lock, w.queued)
		}
		got, err := await(ctx, w, w.queued)
		if err != nil {
			return err
		}
		w.queued = nil
		if got.lock != nil {
			w.held = got.lock
			return got.err
		}
	}
}

// queue waits for a lock. That cannot be cancelled, so it serves whoever is waiting by then, or lets go.
func queue(lock *flock.Flock, to chan<- grant) {
	defer close(to)
	got := grant{lock, lock.Lock()}
	select {
	case to <- got:
	default:
		_ = lock.Unlock()
	}
}

// await receives from a channel, unless the context ends, the store closes or the lock's holder has stopped.
func await[T any](ctx context.Context, w waiter, from <-chan T) (none T, _ error) {
	for patience := lockPatience - time.Since(w.since); ; patience = lockPatience {
		select {
		case v := <-from:
			return v, nil
		case <-ctx.Done():
			return none, fmt.Errorf("waiting for %s: %w", w.lockPath(), ctx.Err())
		case <-w.closed:
			return none, redis.ErrClosed
		case <-time.After(max(patience, lockPatience/10)):
		}
		// A long queue that moves is no reason to give up.
		if info, err := os.Stat(w.file.path); err != nil || time.Since(info.ModTime()).Abs() >= lockPatience {
			return none, fmt.Errorf("another process has held %s for over %v: if it is suspended, resume or end it", w.lockPath(), lockPatience)
		}
	}
}

func (g *group) lockPath() string { return g.file.path + ".lock" }
