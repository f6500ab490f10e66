//! Any API object, and the ways to point at one.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Capacity, Claim, Class, Event, Meta, Node, Pool, Volume};

/// The type behind one kind.
pub trait Typed: Clone + Into<Object> {
    const KIND: Kind;

    fn meta(&self) -> &Meta;

    fn from_object(object: Object) -> Option<Self>;

    fn within(object: &Object) -> Option<&Self>;

    fn object_key(&self) -> ObjectKey {
        ObjectKey::new(Self::KIND, &self.meta().namespace, &self.meta().name)
    }

    fn reference(&self) -> ObjectRef {
        ObjectRef { key: self.object_key(), uid: self.meta().uid.clone() }
    }
}

macro_rules! kinds {
    ($($kind:ident),+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Kind { $($kind),+ }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind),+];
        }

        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Object { $($kind(Box<$kind>)),+ }

        impl Object {
            pub fn kind(&self) -> Kind {
                match self { $(Self::$kind(_) => Kind::$kind),+ }
            }

            pub fn meta(&self) -> &Meta {
                match self { $(Self::$kind(object) => &object.meta),+ }
            }

            pub fn meta_mut(&mut self) -> &mut Meta {
                match self { $(Self::$kind(object) => &mut object.meta),+ }
            }
        }

        $(
            impl From<$kind> for Object {
                fn from(object: $kind) -> Self {
                    Self::$kind(Box::new(object))
                }
            }

            impl Typed for $kind {
                const KIND: Kind = Kind::$kind;

                fn meta(&self) -> &Meta {
                    &self.meta
                }

                fn from_object(object: Object) -> Option<Self> {
                    if let Object::$kind(object) = object { Some(*object) } else { None }
                }

                fn within(object: &Object) -> Option<&Self> {
                    if let Object::$kind(object) = object { Some(object) } else { None }
                }
            }
        )+
    };
}

kinds!(Claim, Volume, Class, Node, Event, Pool, Capacity);

/// Evaluates an expression with `$T` as the type of a kind that is known only at run time.
macro_rules! for_kind {
    ($kind:expr, $T:ident, $body:expr) => {
        $crate::model::for_kind!($kind, $T, $body, [Claim, Volume, Class, Node, Event, Pool, Capacity])
    };
    ($kind:expr, $T:ident, $body:expr, [$($name:ident),+]) => {
        match $kind {
            $($crate::model::Kind::$name => {
                type $T = $crate::model::$name;
                $body
            })+
        }
    };
}
pub(crate) use for_kind;

impl Kind {
    /// Its name in the API.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claim => "PersistentVolumeClaim",
            Self::Volume => "PersistentVolume",
            Self::Class => "StorageClass",
            Self::Node => "Node",
            Self::Event => "Event",
            Self::Pool => "Pool",
            Self::Capacity => "CSIStorageCapacity",
        }
    }

    /// Its name in URLs.
    pub fn plural(self) -> &'static str {
        match self {
            Self::Claim => "persistentvolumeclaims",
            Self::Volume => "persistentvolumes",
            Self::Class => "storageclasses",
            Self::Node => "nodes",
            Self::Event => "events",
            Self::Pool => "pools",
            Self::Capacity => "csistoragecapacities",
        }
    }

    pub fn is_namespaced(self) -> bool {
        matches!(self, Self::Claim | Self::Event | Self::Capacity)
    }
}

impl Object {
    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(self.kind(), &self.meta().namespace, &self.meta().name)
    }

    pub fn reference(&self) -> ObjectRef {
        ObjectRef { key: self.key(), uid: self.meta().uid.clone() }
    }
}

/// The place of an object, whichever object holds it now.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ObjectKey {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl ObjectKey {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        let namespace = if kind.is_namespaced() { namespace } else { "" };
        Self { kind, namespace: namespace.to_owned(), name: name.to_owned() }
    }

    /// Events about an object that has no namespace are filed in the default one.
    pub fn event_namespace(&self) -> &str {
        if self.kind.is_namespaced() { &self.namespace } else { "default" }
    }

    /// `namespace/name` or `name`: the order in which the API server lists.
    pub fn path(&self) -> String {
        match self.namespace.as_str() {
            "" => self.name.clone(),
            namespace => format!("{namespace}/{}", self.name),
        }
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.name(), self.path())
    }
}

/// One particular object. The same name with a new UID is another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObjectRef {
    pub key: ObjectKey,
    pub uid: String,
}
