//! How the planner treats each setting: its scope, whether it can be swept, and what it replaces.

/// Which aspect of a run a setting affects.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    /// The whole run, so it cannot differ between parts.
    Run,
    /// Who takes part.
    Entries,
    /// What the entries are given, and so their peak rate.
    Workload,
    /// How long, how fast, or how judged. A peak rate is measured without it.
    Pacing,
}

/// Settings that answer one question in different ways. A later one displaces the others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Alternatives {
    Pace,
    Length,
    Reuse,
    Target,
    /// These go together, and between them make a [`Alternatives::Target`].
    Amount,
}

/// How the planner treats one setting.
#[derive(Clone, Copy, Debug)]
pub struct Role {
    pub scope: Scope,
    /// A list of its values is an axis.
    pub can_be_swept: bool,
    /// As a flag, it asks for one workload in place of the default scenario's parts.
    pub replaces_default: bool,
    /// Points that differ in it can still take turns on the same servers and connections.
    pub varies_by_turn: bool,
    /// A point's title has words of its own for it.
    pub in_title: bool,
    /// For the help of a flag that `load` has too, with another default.
    pub default: Option<&'static str>,
    alternatives: Option<Alternatives>,
}

impl Scope {
    pub const fn role(self) -> Role {
        Role {
            scope: self,
            can_be_swept: false,
            replaces_default: false,
            varies_by_turn: matches!(self, Self::Pacing),
            in_title: false,
            default: None,
            alternatives: None,
        }
    }
}

impl Role {
    pub const fn swept(mut self) -> Self {
        self.can_be_swept = true;
        self
    }

    pub const fn replacing_default(mut self) -> Self {
        self.replaces_default = true;
        self
    }

    pub const fn varying_by_turn(mut self, varies: bool) -> Self {
        self.varies_by_turn = varies;
        self
    }

    pub const fn titled(mut self) -> Self {
        self.in_title = true;
        self
    }

    pub const fn by_default(mut self, default: &'static str) -> Self {
        self.default = Some(default);
        self
    }

    pub const fn among(mut self, alternatives: Alternatives) -> Self {
        self.alternatives = Some(alternatives);
        self
    }

    pub fn displaces(&self, other: &Self) -> bool {
        match self.alternatives.zip(other.alternatives) {
            None | Some((Alternatives::Amount, Alternatives::Amount)) => false,
            Some(
                (Alternatives::Amount, Alternatives::Target)
                | (Alternatives::Target, Alternatives::Amount),
            ) => true,
            Some((ours, theirs)) => ours == theirs,
        }
    }
}
