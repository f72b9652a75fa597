//! Boilerplate that several of the channels and locks share.

/// Defines a function that is `const`, except under loom, whose atomics are made at run time.
macro_rules! const_fn {
    ($(#[$attr:meta])* $vis:vis fn $($rest:tt)*) => {
        #[cfg(not(unstall_loom))]
        $(#[$attr])*
        $vis const fn $($rest)*

        #[cfg(unstall_loom)]
        $(#[$attr])*
        $vis fn $($rest)*
    };
}

/// Implements `Display` with a fixed message, and `Error`.
macro_rules! error_message {
    ($name:ident $(<$t:ident $(: $bound:path)?>)?, $message:literal) => {
        impl$(<$t>)? std::fmt::Display for $name$(<$t>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str($message)
            }
        }

        impl$(<$t $(: $bound)?>)? std::error::Error for $name$(<$t>)? {}
    };
}

/// Implements `Debug` and `Display` for a lock guard by showing the value behind it.
macro_rules! format_as_target {
    ([$($generics:tt)*] $guard:ty => $target:ident) => {
        format_as_target!(Debug [$($generics)*] $guard => $target);
        format_as_target!(Display [$($generics)*] $guard => $target);
    };
    ($format:ident [$($generics:tt)*] $guard:ty => $target:ident) => {
        impl<$($generics)*> std::fmt::$format for $guard
        where
            $target: std::fmt::$format,
        {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::$format::fmt(&**self, f)
            }
        }
    };
}

/// Implements `Deref` and formatting, and with `mut` also `DerefMut`, for a guard whose `value`
/// field points to data that its `hold` field keeps locked.
macro_rules! deref_to_value {
    (mut [$($generics:tt)*] $guard:ty => $target:ident) => {
        deref_to_value!([$($generics)*] $guard => $target);

        impl<$($generics)*> std::ops::DerefMut for $guard {
            fn deref_mut(&mut self) -> &mut $target {
                // SAFETY: the guard's hold is exclusive, and the pointer was made for writing.
                unsafe { self.value.as_mut() }
            }
        }
    };
    ([$($generics:tt)*] $guard:ty => $target:ident) => {
        format_as_target!([$($generics)*] $guard => $target);

        impl<$($generics)*> std::ops::Deref for $guard {
            type Target = $target;

            fn deref(&self) -> &$target {
                // SAFETY: the guard's hold keeps the lock alive and other writers out.
                unsafe { self.value.as_ref() }
            }
        }
    };
}

/// Implements the accessors and standard traits of a cell whose `value` field is written once,
/// before `initialized` turns true.
macro_rules! write_once_cell {
    ($cell:ident) => {
        impl<T> $cell<T> {
            /// The value, if there is one.
            pub fn get(&self) -> Option<&T> {
                if !self.initialized() {
                    return None;
                }
                // SAFETY: the value was written before that became true, and is not written after.
                Some(unsafe {
                    self.value
                        .with(|value| (*value).as_ref().unwrap_unchecked())
                })
            }

            /// The value, if there is one, for changing.
            pub fn get_mut(&mut self) -> Option<&mut T> {
                // SAFETY: the cell is borrowed exclusively.
                self.value.with_mut(|value| unsafe { (*value).as_mut() })
            }

            /// Unwraps the value, if there is one.
            pub fn into_inner(self) -> Option<T> {
                self.value.into_inner()
            }
        }

        impl<T> Default for $cell<T> {
            fn default() -> Self {
                Self::new_with(None)
            }
        }

        impl<T> From<T> for $cell<T> {
            fn from(value: T) -> Self {
                Self::new_with(Some(value))
            }
        }

        impl<T: Clone> Clone for $cell<T> {
            fn clone(&self) -> Self {
                Self::new_with(self.get().cloned())
            }
        }

        impl<T: PartialEq> PartialEq for $cell<T> {
            fn eq(&self, other: &Self) -> bool {
                self.get() == other.get()
            }
        }

        impl<T: Eq> Eq for $cell<T> {}

        impl<T: std::fmt::Debug> std::fmt::Debug for $cell<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let mut cell = f.debug_struct(stringify!($cell));
                cell.field("value", &self.get()).finish()
            }
        }
    };
}

/// Implements `Debug` as a fixed text, for a type whose `T` need not be `Debug`.
macro_rules! debug_as {
    ($name:ident, $text:literal) => {
        impl<T> std::fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str($text)
            }
        }
    };
}
