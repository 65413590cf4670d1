//! The settings that only one kind of broker has. Their types are that broker's own.

use std::any::Any;
use std::fmt::Debug;

#[derive(Debug, Default)]
pub struct Own(Option<Box<dyn Settings>>);

trait Settings: Any + Debug + Send + Sync {
    fn boxed(&self) -> Box<dyn Settings>;
}

impl<T: Any + Clone + Debug + Send + Sync> Settings for T {
    fn boxed(&self) -> Box<dyn Settings> {
        Box::new(self.clone())
    }
}

impl Clone for Own {
    fn clone(&self) -> Self {
        Self(self.0.as_deref().map(Settings::boxed))
    }
}

impl Own {
    pub fn new(settings: impl Any + Clone + Debug + Send + Sync) -> Self {
        Self(Some(Box::new(settings)))
    }

    /// A copy, or the default on another kind of broker.
    pub fn or_default<T: Any + Copy + Default>(&self) -> T {
        self.get().copied().unwrap_or_default()
    }

    /// `None` on another kind of broker.
    pub fn get<T: Any>(&self) -> Option<&T> {
        (self.0.as_deref()? as &dyn Any).downcast_ref()
    }

    pub fn get_mut<T: Any>(&mut self) -> Option<&mut T> {
        (self.0.as_deref_mut()? as &mut dyn Any).downcast_mut()
    }
}
