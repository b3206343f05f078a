use crate::{assert_fails, gate, on_each_device};
use gpuferry::{Access, Arg, Error, ErrorKind};
use std::sync::{mpsc::channel, Arc};
use std::time::Duration;

#[test]
fn events_finish_with_their_work_and_hold_other_streams() {
    on_each_device(|ctx, stream| {
        let (other, buffer) = (ctx.default_stream()?, ctx.alloc::<u8>(1)?);
        let start = stream.record_timed()?;
        let shut = gate(stream, &[Arg::input(&buffer)]);
        let end = stream.record_timed()?;
        other.wait_for(&end)?;
        assert!(!other.record()?.wait_timeout(Duration::from_millis(1))?);
        assert!(!buffer.record(Access::Out)?.wait_timeout(Duration::ZERO)?);
        buffer.record(Access::In)?.wait()?;
        assert_eq!(other.pending()?, 1);
        drop(shut);
        assert!(other.record()?.wait_timeout(Duration::MAX)?);
        assert!(end.elapsed_since(&start)? >= start.elapsed_since(&end)?);
        assert_fails(end.elapsed_since(&other.record()?), ErrorKind::Invalid, "start was recorded without");
        ctx.sync()?;
        assert_eq!((other.pending()?, &other.context()), (0, ctx));
        Ok(())
    });
}

#[test]
fn a_host_function_that_fails_or_panics_poisons_its_output() {
    on_each_device(|ctx, stream| {
        let buffer = ctx.alloc::<u8>(1)?;
        let (tell, told) = channel();
        stream.call(&[Arg::output(&buffer)], |_| Err(Error::new(ErrorKind::Driver, "mine")))?;
        stream.call(&[Arg::input(&buffer)], move |earlier| {
            tell.send(earlier).unwrap();
            Ok(())
        })?;
        assert_fails(buffer.to_vec(), ErrorKind::Driver, "a host function returned");
        assert_fails(stream.sync(), ErrorKind::Driver, "mine");
        assert_fails(told.recv().unwrap(), ErrorKind::Driver, "mine");

        stream.call(&[Arg::output(&buffer)], |_| std::panic::resume_unwind(Box::new(())))?;
        assert_fails(buffer.to_vec(), ErrorKind::Internal, "a host function returned");
        stream.call(&[Arg::output(&buffer)], |_| std::panic::resume_unwind(Box::new("out of cheese")))?;
        assert_fails(buffer.to_vec(), ErrorKind::Internal, "it panicked: out of cheese");
        Ok(())
    });
}

#[test]
fn a_host_function_is_dropped_whether_it_runs_or_is_refused() {
    on_each_device(|ctx, stream| {
        let (count, fixed) = (Arc::new(()), ctx.alloc::<u8>(1)?.read_only()?);
        let holding = |held: Arc<()>| move |earlier| std::convert::identity((earlier, held)).0;
        stream.call(&[Arg::input(&fixed.slice(..0)?)], holding(count.clone()))?;
        assert_fails(
            stream.call(&[Arg::output(&fixed)], holding(count.clone())),
            ErrorKind::ReadOnly,
            "args[0]",
        );
        stream.sync()?;
        assert_eq!(Arc::strong_count(&count), 1);
        Ok(())
    });
}

#[test]
fn a_task_works_on_its_parts_and_fails_with_its_message() {
    on_each_device(|ctx, stream| {
        let buffer = ctx.alloc::<u8>(3)?;
        buffer.write(&[1, 2, 3])?;
        stream.task(&[Arg::input(&buffer.slice(..1)?), Arg::output(&buffer.slice(2..)?)], |parts| {
            parts[1].write(&parts[0].to_vec()?)
        })?;
        assert_eq!(buffer.to_vec()?, [1, 2, 1]);
        stream.task(&[Arg::output(&buffer)], |_| Err(Error::new(ErrorKind::Driver, "mine")))?;
        assert_fails(stream.sync(), ErrorKind::Driver, "mine");
        Ok(())
    });
}
