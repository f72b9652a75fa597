//! Mapped and owned guards keep their lock until they are dropped.

use std::sync::Arc;

use unstall::sync::{
    MappedMutexGuard, Mutex, MutexGuard, OwnedMappedMutexGuard, OwnedMutexGuard,
    OwnedRwLockMappedWriteGuard, OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock,
    RwLockMappedWriteGuard, RwLockReadGuard, RwLockWriteGuard,
};

type Nested = (u8, (u8, u8));

/// Narrows an exclusive guard twice, with a refusal before each, and writes through it.
macro_rules! narrowing_keeps_the_lock {
    ($($test:ident: $lock:ident.$take:ident(), $whole:ident => $part:ident;)*) => {$(
        #[test]
        fn $test() {
            let lock = Arc::new($lock::<Nested>::default());
            let other = lock.clone();
            let guard = other.$take().unwrap();
            let guard = $whole::try_map(guard, |_| None::<&mut u8>).unwrap_err();
            let guard = $whole::map(guard, |value| &mut value.1);
            let guard = $part::try_map(guard, |_| None::<&mut u8>).unwrap_err();
            let mut guard = $part::map(guard, |value| &mut value.1);
            *guard = 7;
            assert_eq!(format!("{guard} {lock:?}"), concat!("7 ", stringify!($lock), " { data: <locked> }"));
            drop(guard);
            assert_eq!(*lock.$take().unwrap(), (0, (0, 7)));
        }
    )*};
}

narrowing_keeps_the_lock! {
    mutex: Mutex.try_lock(), MutexGuard => MappedMutexGuard;
    owned_mutex: Mutex.try_lock_owned(), OwnedMutexGuard => OwnedMappedMutexGuard;
    write: RwLock.try_write(), RwLockWriteGuard => RwLockMappedWriteGuard;
    owned_write: RwLock.try_write_owned(), OwnedRwLockWriteGuard => OwnedRwLockMappedWriteGuard;
}

#[test]
fn a_downgraded_guard_admits_readers_only() {
    let lock = Arc::new(RwLock::<Nested>::new((1, (2, 3))));
    let borrowed = RwLockWriteGuard::downgrade_map(lock.blocking_write(), |value| &value.1);
    let borrowed = RwLockReadGuard::map(borrowed, |value| &value.0);
    assert!(lock.try_read().is_ok() && lock.try_write().is_err());
    assert_eq!(*borrowed, 2);
    drop(borrowed);

    let owned = lock.clone().blocking_write_owned();
    let owned = OwnedRwLockWriteGuard::try_downgrade_map(owned, |value| Some(&value.1)).unwrap();
    let owned = OwnedRwLockReadGuard::map(owned, |value| &value.1);
    assert!(lock.try_read().is_ok() && lock.try_write().is_err());
    drop(lock);
    assert_eq!(*owned, 3);
}

#[test]
fn locks_hold_unsized_values_and_live_in_statics() {
    static MUTEX: Mutex<[u8; 2]> = Mutex::const_new([1, 2]);
    static RWLOCK: RwLock<[u8; 2]> = RwLock::const_new([3, 4]);
    let (mutex, rwlock): (&Mutex<[u8]>, &RwLock<[u8]>) = (&MUTEX, &RWLOCK);
    mutex
        .blocking_lock()
        .swap_with_slice(&mut rwlock.blocking_write());
    assert_eq!(*rwlock.blocking_read(), [1, 2]);
}
