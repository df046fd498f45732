//! Opens the store for a command, runs the command, and closes the store.

use super::options::{Connection, OneRoom};
use super::output::complain;
use super::settings::{self, StoreConfig};
use crate::core::exit::{Exit, Fatal};
use crate::core::report::Report;
use crate::store::{Bid, Room, Store};
use std::rc::Rc;
use std::time::Duration;

/// How long a command waits for one answer.
pub const TIMEOUT: Duration = Duration::from_secs(5);

pub struct StoreClient {
    pub config: StoreConfig,
    pub store: Rc<dyn Store>,
}

impl StoreClient {
    pub fn open(connection: &Connection) -> Result<Self, Fatal> {
        let config = StoreConfig::resolve(connection)?;
        let store = config.open()?;
        Ok(Self { config, store })
    }

    /// Opens the store for `what`, a command or option that needs a store that keeps data.
    pub fn open_for(what: &str, connection: &Connection) -> Result<Self, Fatal> {
        let client = Self::open(connection)?;
        client
            .store
            .capabilities()
            .require_data(what)
            .map_err(Fatal::usage)?;
        Ok(client)
    }

    pub fn named_room(&self, target: &OneRoom) -> Result<Room, Fatal> {
        Ok(self.room(&settings::room(target.given()).map_err(Fatal::usage)?))
    }

    pub fn room(&self, name: &str) -> Room {
        Room::new(Rc::clone(&self.store), Bid::onlooker(name, &*self.store))
    }

    pub fn run(&self, command: impl Future<Output = Result<Exit, Fatal>>) -> Result<Exit, Fatal> {
        for report in self.config.reports() {
            complain(&report.message(""));
        }
        block_on(async {
            let result = command.await;
            for warning in self.store.take_warnings() {
                complain(&Report::Warning(warning).message(""));
            }
            close(&*self.store).await;
            result.map_err(|fatal| self.config.explain(fatal))
        })
    }
}

pub async fn close(store: &dyn Store) {
    let _ = tokio::time::timeout(Duration::from_secs(1), store.close()).await;
}

pub fn block_on(command: impl Future<Output = Result<Exit, Fatal>>) -> Result<Exit, Fatal> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Fatal::internal)?;
    let result = runtime.block_on(command);
    // A name look-up that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}
