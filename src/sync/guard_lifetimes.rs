//! Documentation tests: no mapped guard can outlive what it points to.

/// Compiles a function twice. It must build if `'x` is `'static`, and fail otherwise, so the
/// lifetime is the only possible reason for the failure.
macro_rules! needs_static {
    ($($name:ident: fn($($parameter:tt)*) -> $result:ty $body:block)*) => {$(
        #[doc = concat!(
            "```\n", needs_static!(@code "'x: 'static", ($($parameter)*) -> $result $body), "\n```\n",
            "```compile_fail\n", needs_static!(@code "'x", ($($parameter)*) -> $result $body), "\n```",
        )]
        mod $name {}
    )*};
    (@code $lifetime:literal, $($function:tt)*) => {
        concat!("use unstall::sync::*;\nfn escape<", $lifetime, ">", stringify!($($function)*))
    };
}

needs_static! {
    mutex_map: fn(g: OwnedMappedMutexGuard<(), &'x mut u8>) -> OwnedMappedMutexGuard<(), u8> {
        OwnedMappedMutexGuard::map(g, |part| &mut **part)
    }
    mutex_try_map: fn(g: OwnedMappedMutexGuard<(), &'x mut u8>) -> OwnedMappedMutexGuard<(), u8> {
        OwnedMappedMutexGuard::try_map(g, |part| Some(&mut **part)).unwrap()
    }
    read_map: fn(g: OwnedRwLockReadGuard<(), &'x u8>) -> OwnedRwLockReadGuard<(), u8> {
        OwnedRwLockReadGuard::map(g, |part| &**part)
    }
    read_try_map: fn(g: OwnedRwLockReadGuard<(), &'x u8>) -> OwnedRwLockReadGuard<(), u8> {
        OwnedRwLockReadGuard::try_map(g, |part| Some(&**part)).unwrap()
    }
    write_map: fn(g: OwnedRwLockMappedWriteGuard<(), &'x mut u8>) -> OwnedRwLockMappedWriteGuard<(), u8> {
        OwnedRwLockMappedWriteGuard::map(g, |part| &mut **part)
    }
    write_try_map: fn(g: OwnedRwLockMappedWriteGuard<(), &'x mut u8>) -> OwnedRwLockMappedWriteGuard<(), u8> {
        OwnedRwLockMappedWriteGuard::try_map(g, |part| Some(&mut **part)).unwrap()
    }

    mutex_variance: fn(g: OwnedMappedMutexGuard<(), fn(&'x ())>) -> OwnedMappedMutexGuard<(), fn(&'static ())> { g }
    read_variance: fn(g: OwnedRwLockReadGuard<(), fn(&'x ())>) -> OwnedRwLockReadGuard<(), fn(&'static ())> { g }
    write_variance: fn(g: OwnedRwLockMappedWriteGuard<(), fn(&'x ())>) -> OwnedRwLockMappedWriteGuard<(), fn(&'static ())> { g }

    borrowed_mutex: fn(g: MutexGuard<'static, ()>, part: &'x mut &'x mut u8) -> MappedMutexGuard<'static, u8> {
        MappedMutexGuard::map(MutexGuard::map(g, move |_| part), |part| &mut **part)
    }
    borrowed_read: fn(g: RwLockReadGuard<'static, ()>, part: &'x &'x u8) -> RwLockReadGuard<'static, u8> {
        RwLockReadGuard::map(RwLockReadGuard::map(g, move |_| part), |part| &**part)
    }
    borrowed_read_variance: fn(g: RwLockReadGuard<'static, ()>, part: &'x fn(&'x ())) -> RwLockReadGuard<'static, fn(&'static ())> {
        RwLockReadGuard::map::<_, fn(&'x ())>(g, move |_| part)
    }
    borrowed_write: fn(g: RwLockWriteGuard<'static, ()>, part: &'x mut &'x mut u8) -> RwLockMappedWriteGuard<'static, u8> {
        RwLockMappedWriteGuard::map(RwLockWriteGuard::map(g, move |_| part), |part| &mut **part)
    }
}
