//! The options that follow a model's name, as in `epoll:trigger=level`.

use anyhow::{Context, bail};

/// An option's name and its values, the default first.
pub type Choice = (&'static str, &'static [&'static str]);

#[derive(Clone, Debug)]
pub struct Options {
    choices: &'static [Choice],
    given: Vec<(&'static str, &'static str)>,
}

impl Options {
    pub(crate) fn parse<'a>(
        choices: &'static [Choice],
        pairs: impl Iterator<Item = &'a str>,
    ) -> anyhow::Result<Self> {
        let mut options = Self {
            choices,
            given: Vec::new(),
        };
        for pair in pairs {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            let names = || {
                choices
                    .iter()
                    .map(|choice| choice.0)
                    .collect::<Vec<_>>()
                    .join(", ")
            };
            let choice = choices.iter().find(|choice| choice.0 == key);
            let &(key, values) =
                choice.with_context(|| format!("it has no option `{key}`; it has {}", names()))?;
            let known = values.iter().find(|&&known| known == value);
            let value = known.with_context(|| {
                format!("`{key}` is one of {}, not `{value}`", values.join(", "))
            })?;
            if options.given(key).is_some() {
                bail!("`{key}` is given twice");
            }
            options.given.push((key, value));
        }
        if options.is("sqpoll", "on") && options.given("taskrun").is_some() {
            bail!("sqpoll=on leaves task work to the kernel's thread, so taskrun cannot be chosen");
        }
        Ok(options)
    }

    /// The value, if the user chose one.
    pub fn given(&self, key: &str) -> Option<&'static str> {
        self.given
            .iter()
            .find(|given| given.0 == key)
            .map(|given| given.1)
    }

    /// The value or its default; `None` if the model has no such option.
    pub fn get(&self, key: &str) -> Option<&'static str> {
        self.given(key).or_else(|| {
            self.choices
                .iter()
                .find(|choice| choice.0 == key)
                .map(|choice| choice.1[0])
        })
    }

    pub fn is(&self, key: &str, value: &str) -> bool {
        self.get(key) == Some(value)
    }
}
