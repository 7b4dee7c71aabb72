use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use io_uring::types::{CancelBuilder, Fd};
use io_uring::{Builder, IoUring, opcode, squeue};

use super::{BUFFER_GROUP, Completion, Immediate, Ring};

fn ring<M>(builder: &Builder) -> Option<Ring<M>> {
    Ring::new(builder, 4)
        .inspect_err(|error| eprintln!("left out: io_uring is unavailable: {error}"))
        .ok()
}

fn wait<M>(ring: &mut Ring<M>) -> Completion<M> {
    loop {
        match ring.next() {
            Some(completion) => return completion,
            None => ring.enter(1, None).unwrap(),
        }
    }
}

#[test]
fn a_full_queue_loses_nothing() {
    for builder in [&IoUring::builder(), IoUring::builder().setup_sqpoll(10)] {
        let Some(mut ring) = ring(builder) else {
            return;
        };
        for tag in 0..100 {
            // SAFETY: a no-op points to nothing.
            unsafe { ring.push_holding(opcode::Nop::new().build(), tag, tag + 1) };
        }
        for tag in 0..100 {
            let completion = wait(&mut ring);
            assert_eq!((completion.tag, completion.memory), (tag, Some(tag + 1)));
        }
    }
}

#[test]
fn an_immediate_operation_that_fails_ends_the_wait_wherever_its_completion_is() {
    let Some(mut ring) = ring(&IoUring::builder()) else {
        return;
    };
    if !ring.params().is_feature_skip_cqe_on_success() {
        return;
    }
    // The larger batches fill the submission queue, and the last overflows the completion queue.
    for (count, failing) in [(1, 0..1), (4, 2..3), (10, 0..1), (40, 3..37)] {
        for tag in 0..count {
            let entry = if failing.contains(&tag) {
                opcode::Close::new(Fd(i32::MAX)).build()
            } else {
                opcode::Nop::new().build()
            };
            let (result, memory) = (0, tag + 1);
            // SAFETY: neither points to anything, and both end at once.
            unsafe {
                ring.push_immediate(
                    entry,
                    Immediate {
                        tag,
                        result,
                        memory,
                    },
                )
            };
        }
        let mut outcomes = Vec::new();
        while outcomes.is_empty() {
            assert!(ring.next().is_none());
            ring.enter(1, None).unwrap();
            outcomes.extend(std::iter::from_fn(|| ring.next_immediate()));
        }
        let result = |tag| {
            if failing.contains(&tag) {
                -libc::EBADF
            } else {
                0
            }
        };
        let outcomes = outcomes
            .iter()
            .map(|done| (done.tag, done.memory, done.result));
        assert!(outcomes.eq((0..count).map(|tag| (tag, tag + 1, result(tag)))));
    }
}

#[test]
fn a_buffer_comes_back_when_its_bytes_are_dropped_and_not_before() {
    let Some(mut ring) = ring::<()>(&IoUring::builder()) else {
        return;
    };
    if ring.provide_buffers(2, 16).is_err() {
        return;
    }
    let (mut writer, reader) = UnixStream::pair().unwrap();
    let mut receive = |bytes: &[u8]| {
        writer.write_all(bytes).unwrap();
        let entry = opcode::Recv::new(Fd(reader.as_raw_fd()), std::ptr::null_mut(), 0)
            .buf_group(BUFFER_GROUP)
            .build();
        // SAFETY: the receive takes a provided buffer.
        unsafe { ring.push(entry.flags(squeue::Flags::BUFFER_SELECT), 0) };
        wait(&mut ring)
    };
    let kept = receive(b"kept").filled.unwrap();
    for byte in 0..10 {
        assert_eq!(*receive(&[byte; 3]).filled.unwrap(), [byte; 3]);
    }
    let _other = receive(b"other");
    assert_eq!(receive(b"none left").result, -libc::ENOBUFS);
    drop(ring);
    assert_eq!(&*kept, b"kept");
}

#[test]
fn a_dropped_ring_frees_memory_only_if_the_kernel_is_done_with_it() {
    for builder in [&IoUring::builder(), IoUring::builder().setup_sqpoll(10)] {
        let Some(mut ring) = ring(builder) else {
            return;
        };
        let cancel = (ring.submitter()).register_sync_cancel(None, CancelBuilder::any());
        let cancels = !cancel.is_err_and(|error| error.raw_os_error() == Some(libc::EINVAL));
        let frees = cancels && !ring.params().is_setup_sqpoll();
        let ((_writer, reader), witness) = (UnixStream::pair().unwrap(), Rc::new(()));
        let mut buffer = vec![0; 8];
        let entry = opcode::Recv::new(Fd(reader.as_raw_fd()), buffer.as_mut_ptr(), 8).build();
        // SAFETY: the receive points into the buffer.
        unsafe { ring.push_holding(entry, 0, (buffer, Rc::clone(&witness))) };
        ring.enter(0, None).unwrap();
        drop(ring);
        assert_eq!(Rc::strong_count(&witness) == 1, frees);
    }
}
