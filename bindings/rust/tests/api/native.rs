use crate::{assert_fails, eventually, on_each_device};
use gpuferry::{Access, Arg, Context, Error, ErrorKind};
use std::panic::{catch_unwind, resume_unwind, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Duration;

#[test]
fn native_contexts_and_streams_can_be_adopted_again() {
    on_each_device(|ctx, stream| {
        let device = ctx.device()?;
        let shared = Context::new(&device.name)?;
        assert_eq!(shared.is_cuda_primary(), device.driver == "cuda");
        match device.driver.as_str() {
            "cuda" => unsafe {
                assert_eq!(&Context::adopt_cuda(ctx.native()?, ())?, ctx);
                let buffer = ctx.alloc::<u8>(1)?;
                assert_eq!(&Context::of_cuda_pointer(buffer.native()?.0)?, ctx);
            },
            "opencl" => {
                assert_eq!(&unsafe { Context::adopt_opencl(ctx.native()?, std::ptr::null_mut()) }?, ctx)
            }
            "hsa" => assert_eq!(Context::adopt_hsa(ctx.native()? as u64)?, shared),
            _ => assert_fails(ctx.native(), ErrorKind::Unsupported, "host"),
        }
        if device.driver == "cuda" || device.driver == "opencl" {
            let adopted = unsafe { ctx.adopt_stream(stream.native()?, stream.clone()) }?;
            assert_eq!(adopted.native()?, stream.native()?);
        }
        Ok(())
    });
}

#[test]
fn an_adopted_buffer_drops_its_owner_when_done_or_refused() {
    on_each_device(|ctx, stream| {
        let (buffer, owner) = (ctx.upload(&[1, 2, 3])?, Arc::new(()));
        buffer.bypass_pool()?;
        let ((start, offset), (second, second_offset)) = (buffer.native()?, buffer.slice(1..)?.native()?);
        assert_eq!(second as usize + second_offset, start as usize + offset + 4);
        let alias = unsafe { ctx.adopt_buffer::<i32>(start, 2, owner.clone()) }?;
        assert!(unsafe { ctx.adopt_usm::<i32>(std::ptr::null_mut(), 1, owner.clone()) }.is_err());
        assert_eq!(Arc::strong_count(&owner), 2);
        stream.fill(&alias, 5)?;
        assert_eq!(buffer.to_vec()?, [5, 5, 3]);
        drop(alias);
        eventually(|| Arc::strong_count(&owner) == 1);
        Ok(())
    });
}

#[test]
fn a_bracket_holds_its_buffers_and_always_ends() {
    on_each_device(|ctx, stream| {
        let buffer = ctx.upload(&[1])?;
        let args = [Arg::output(&buffer)];
        assert!(!stream.bracket(&args, || buffer.record(Access::In)?.wait_timeout(Duration::ZERO))?);
        buffer.sync(Access::In)?;
        let failed = stream.bracket::<()>(&args, || Err(Error::new(ErrorKind::Driver, "mine")));
        assert_fails(failed, ErrorKind::Driver, "mine");
        assert_fails(buffer.to_vec(), ErrorKind::Driver, "");
        assert!(catch_unwind(AssertUnwindSafe(
            || stream.bracket::<()>(&args, || resume_unwind(Box::new(())))
        ))
        .is_err());
        assert_fails(buffer.to_vec(), ErrorKind::Internal, "");
        Ok(())
    });
}
