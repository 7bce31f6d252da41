//! A cell succeeds or fails as a whole, however many parts its magics cut it into.

use super::error::{ErrorKind, Result};
use super::plan::Session;
use super::runner::describe_lacks;
use super::runtime::wire::Run;
use super::syntax::{Cell, Definition, Origin, lexical};
use super::{Engine, Listener};
use dispatch_lab::toolchain::Workspace;
use std::sync::Arc;

#[derive(Default)]
pub struct Transaction {
    /// The client's name for the cell.
    pub id: Option<String>,
    /// What all of its parts define, if there are several.
    pub definitions: Vec<Arc<Definition>>,
    /// The session as the runner's parked copy has it.
    pub start: Session,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Succeeded,
    /// A magic's failure is of the kind `Other`.
    Failed(ErrorKind),
    Interrupted,
}

impl Engine {
    /// Starts a cell whose Rust is in these `parts`.
    pub fn begin(&mut self, id: Option<String>, parts: &[&str]) {
        let parts = parts
            .iter()
            .filter(|part| parts.len() > 1 && lexical::check_depth(part).is_ok());
        let definitions = parts.flat_map(|part| {
            let origin = Arc::new(Origin {
                number: 0,
                id: None,
                code: lexical::blank_commands(part).0,
            });
            Cell::parse(&origin, &self.session.definitions, &Default::default()).definitions
        });
        self.transaction = Transaction {
            definitions: definitions.collect(),
            start: self.session.clone(),
            id,
        };
    }

    /// Keeps or takes back what the cell's parts have done.
    pub fn end(
        &mut self,
        ending: Ending,
        workspace: &Workspace,
        listener: &mut dyn Listener,
    ) -> Result<()> {
        let can_undo = self
            .runner
            .as_ref()
            .is_none_or(|runner| runner.can_undo_without_loss());
        let mut discard = Vec::new();
        match ending {
            Ending::Succeeded => {}
            Ending::Interrupted => return self.undo(listener),
            Ending::Failed(ErrorKind::Compile | ErrorKind::Usage) if can_undo => {
                return self.undo(listener);
            }
            Ending::Failed(kind) => {
                if matches!(kind, ErrorKind::Compile | ErrorKind::Usage) {
                    listener.note("What ran above the error is not undone, as that would close open files or end threads.");
                }
                let losses = self.session.unbind(&self.transaction.start);
                discard.extend(losses.into_iter().filter_map(|loss| loss.slot));
            }
        }
        discard.extend(self.session.release_hidden());
        let request = Run {
            discard,
            ..Run::default()
        };
        let done = self.run(request, None, workspace, listener)?;
        self.runner.iter_mut().for_each(|runner| runner.commit());
        done.fault
            .map_or(Ok(()), |fault| Err(self.describe_fault(fault, 0)))
    }

    /// For when the runner has gone, with every value.
    pub(super) fn lose_values(&mut self, cause: &str) -> Vec<super::plan::Loss> {
        self.runner = None;
        let losses = self.session.remove_values(cause);
        self.transaction.start = self.session.clone();
        losses
    }

    fn undo(&mut self, listener: &mut dyn Listener) -> Result<()> {
        self.session = self.transaction.start.clone();
        let Some(runner) = &mut self.runner else {
            return Ok(());
        };
        match runner.undo(listener)? {
            Some(lacks) => listener.note(describe_lacks(&lacks).trim_start()),
            None => self.report_lost_runner(listener),
        }
        Ok(())
    }
}
