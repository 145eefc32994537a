//! A backend's own objects, with their types erased.

use std::any::{Any, TypeId};

/// A backend's own buffer, kernel or recording.
pub(crate) struct Raw {
    /// That of `value`, which would cost each argument of a launch a virtual call.
    type_id: TypeId,
    value: Box<dyn Any + Send + Sync>,
}

impl Raw {
    pub fn new<T: Any + Send + Sync>(value: T) -> Self {
        Self {
            type_id: TypeId::of::<T>(),
            value: Box::new(value),
        }
    }

    /// The value, if it is a `T`.
    #[inline]
    pub fn get<T: Any>(&self) -> Option<&T> {
        let value = std::ptr::from_ref(&*self.value).cast::<T>();
        // SAFETY: `new` has noted the value's type, and nothing replaces the value.
        (self.type_id == TypeId::of::<T>()).then(|| unsafe { &*value })
    }
}
