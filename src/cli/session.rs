//! What the commands that talk to a store, but never campaign, have in common.

use super::options::Connection;
use super::settings::StoreConfig;
use super::{block_on, complain};
use crate::core::exit::{Exit, Fatal};
use crate::core::report::Report;
use crate::store::{Bid, Room, Store};
use std::rc::Rc;
use std::time::Duration;

/// How long a command waits for one answer.
pub const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Session {
    pub config: StoreConfig,
    pub backend: Rc<dyn Store>,
}

impl Session {
    pub fn open(connection: &Connection) -> Result<Self, Fatal> {
        let config = StoreConfig::resolve(connection)?;
        let backend = config.open()?;
        Ok(Self { config, backend })
    }

    /// `what` needs a store that keeps data.
    pub fn open_for(what: &str, connection: &Connection) -> Result<Self, Fatal> {
        let session = Self::open(connection)?;
        session
            .backend
            .capabilities()
            .require_data(what)
            .map_err(Fatal::usage)?;
        Ok(session)
    }

    pub fn room(&self, name: &str) -> Room {
        Room::new(
            Rc::clone(&self.backend),
            Bid::onlooker(name, &*self.backend),
        )
    }

    pub fn run(&self, command: impl Future<Output = Result<Exit, Fatal>>) -> Result<Exit, Fatal> {
        for report in self.config.reports() {
            complain(&report.message(""));
        }
        block_on(async {
            let result = command.await;
            for warning in self.backend.take_warnings() {
                complain(&Report::Warning(warning).message(""));
            }
            close(&*self.backend).await;
            result.map_err(|fatal| self.config.explain(fatal))
        })
    }
}

pub async fn close(backend: &dyn Store) {
    let _ = tokio::time::timeout(Duration::from_secs(1), backend.close()).await;
}
