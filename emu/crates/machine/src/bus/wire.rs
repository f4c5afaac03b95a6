//! Connections between devices, beside the bus.

use std::any::Any;
use std::marker::PhantomData;

/// Carries values of type `T` from the device that drives it to all that know it. It holds nothing itself: a device
/// that needs the value later keeps it in its own state, and the driver drives it again at reset.
pub struct Wire<T> {
    name: &'static str,
    carries: PhantomData<fn(T)>,
}

/// A new value on some wire.
pub struct WireChange {
    wire: &'static str,
    value: Box<dyn Any + Send>,
}

impl<T: Any + Send> Wire<T> {
    pub const fn new(name: &'static str) -> Self {
        Self { name, carries: PhantomData }
    }

    /// The new value, if the change is on this wire.
    pub fn value_in<'a>(&self, change: &'a WireChange) -> Option<&'a T> {
        if change.wire == self.name { change.value.downcast_ref() } else { None }
    }

    pub(super) fn change_to(&self, value: T) -> WireChange {
        WireChange { wire: self.name, value: Box::new(value) }
    }
}
