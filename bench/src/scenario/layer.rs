//! Settings by key, as files and flags give them, and how one layer of them lies over another.

use ioduel_results::Layer;
use ioduel_sys::units::Usage;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::role::Scope;
use super::settings::{Settings, is, role};

/// A value's fields by key, those that are not set included.
pub fn fields(value: &impl Serialize) -> Layer {
    match serde_json::to_value(value) {
        Ok(Value::Object(fields)) => fields,
        _ => Layer::new(),
    }
}

impl Settings {
    pub fn from_layer(layer: &Layer) -> Result<Self, Usage> {
        Self::deserialize(layer).map_err(|error| Usage(error.to_string()))
    }

    pub fn to_layer(&self) -> Layer {
        fields(self)
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .collect()
    }

    /// Checks one key's value, or each value of an axis.
    pub fn check_key(key: &str, value: &Value) -> Result<(), String> {
        let values = match value {
            Value::Array(values) if can_be_swept(key) && values.is_empty() => {
                return Err("the list is empty".to_owned());
            }
            Value::Array(values) if can_be_swept(key) => values.as_slice(),
            value => std::slice::from_ref(value),
        };
        let check = |value: &Value| {
            Self::from_layer(&Layer::from_iter([(key.to_owned(), value.clone())])).map(drop)
        };
        values
            .iter()
            .try_for_each(check)
            .map_err(|error| error.to_string())
    }
}

/// Lays `top` over `base`. A key also displaces those that say the same thing another way.
pub fn overlay(base: &mut Layer, top: &Layer) {
    displace(base, top);
    base.extend(top.clone());
}

pub fn displace(base: &mut Layer, top: &Layer) {
    for key in top.keys() {
        let is_alternative =
            |old: &str| role(key).is_some_and(|new| is(old, |old| new.displaces(old)));
        base.retain(|old, _| old != key && !is_alternative(old));
    }
}

pub fn can_be_swept(key: &str) -> bool {
    is(key, |role| role.can_be_swept)
}

pub fn has_scope(key: &str, scope: Scope) -> bool {
    is(key, |role| role.scope == scope)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_key_displaces_its_alternatives_and_no_other() {
        let cases = [
            (json!({"rate": 1, "idle": 1}), "slo", vec!["idle", "slo"]),
            (json!({"work": 1, "bytes": 1}), "path", vec!["path"]),
            (json!({"work": 1}), "sleep", vec!["work", "sleep"]),
            (json!({"request": []}), "bytes", vec!["bytes"]),
            (json!({"duration": 1}), "requests", vec!["requests"]),
        ];
        for (base, key, left) in cases {
            let mut base = fields(&base);
            overlay(&mut base, &fields(&json!({ key: 1 })));
            assert_eq!(base.keys().collect::<Vec<_>>(), left);
        }
    }
}
