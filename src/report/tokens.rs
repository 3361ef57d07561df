//! The tokens that a page names. Each should have a row that the reader can look up.

use std::cell::RefCell;

use minijinja::{Value, context};

use crate::language_model::LanguageModel;
use crate::support::display::shortened;

const LONGEST_LABEL: usize = 40;

pub(super) fn label(model: &LanguageModel, id: u32) -> String {
    shortened(&model.tokenizer().label(id), LONGEST_LABEL)
}

/// Hands tokens to the templates, and remembers which.
pub(super) struct Mentions<'a> {
    pub model: &'a LanguageModel,
    ids: RefCell<Vec<u32>>,
}

impl<'a> Mentions<'a> {
    pub fn new(model: &'a LanguageModel) -> Self {
        Self { model, ids: RefCell::default() }
    }

    pub fn token(&self, id: u32) -> Value {
        self.ids.borrow_mut().push(id);
        context! { id, label => label(self.model, id) }
    }

    pub fn into_ids(self) -> Vec<u32> {
        self.ids.into_inner()
    }
}
