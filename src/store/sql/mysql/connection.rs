//! One connection's packets, and statements in the text protocol.
//!
//! It uses mysql_common's packets over our own socket. mysql_async cannot take our TLS settings,
//! and a connection of its that is dropped lingers in a task.

use crate::core::failure::{Answer, Failure};
use crate::core::text::{excerpt, hex};
use crate::net::socket::Socket;
use crate::net::{LARGEST_PAGE, LARGEST_REPLY, connection_failure};
use mysql_common::constants::{CapabilityFlags, Command};
use mysql_common::io::ParseBuf;
use mysql_common::packets::ErrPacket;
use std::collections::HashMap;
use tokio::io::AsyncReadExt;

pub const OK: u8 = 0x00;
pub const EOF: u8 = 0xfe;
const ERROR: u8 = 0xff;
const NULL: u8 = 0xfb;

const DUPLICATE_KEY: u16 = 1062;
pub const NO_SUCH_TABLE: u16 = 1146;
const DEADLOCK: u16 = 1213;

pub const DUMP_CURE: &str = "If a dump does that, give mysqldump --single-transaction, or name a \
                             database of its own for lead-exec";

pub enum Error {
    /// The server's own answer. The connection is still in order.
    Refused {
        code: u16,
        message: String,
    },
    Failed(Failure),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl Error {
    pub fn is(&self, refusal: u16) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == refusal)
    }

    /// The statement has changed nothing, for want of the table or because another came first. A
    /// deadlock is also how a cluster reports a conflict.
    pub fn is_conflict(&self) -> bool {
        self.is(NO_SUCH_TABLE) || self.is(DUPLICATE_KEY) || self.is(DEADLOCK)
    }

    pub fn explain(self, server: &str) -> Failure {
        let (code, message) = match self {
            Self::Refused { code, message } => (code, message),
            Self::Failed(failure) => return failure,
        };
        let said = format!("{server} answered: {}", excerpt(&message));
        match code {
            1044 | 1142 | 1143 => Failure::denied(format!(
                "{said}; the user needs SELECT, INSERT and UPDATE on lead_exec_leases, and CREATE \
                 if that table does not exist"
            )),
            1045 | 1130 | 1698 | 1820 | 1862 | 3118 | 4151 => Failure::denied(format!(
                "{said}; check the user, its host, and the password in --token-file or \
                 LEAD_EXEC_TOKEN"
            )),
            3159 => Failure::denied(format!("{said}; set ssl-mode=REQUIRED or stricter")),
            1049 | 1102 => Failure::unusable(format!("{said}; create it, or name another")),
            1054 | 1064 | 1286 | 1364 | 1366 | 1406 => Failure::unusable(format!(
                "{said}; check the server's version and the table lead_exec_leases"
            )),
            1205 => Failure::transient(format!("{said}; lead_exec_leases is locked. {DUMP_CURE}")),
            1290 | 1792 | 1836 => Failure::transient(format!("{said}; name the primary")),
            _ => Failure::transient(said),
        }
    }
}

#[derive(Default)]
pub struct Reply {
    /// How many rows a write's conditions found, changed or not.
    pub matched: u64,
    pub rows: Vec<Row>,
}

impl Reply {
    /// The rows of `SHOW VARIABLES`.
    pub fn settings(&self) -> HashMap<String, String> {
        let pair = |row: &Row| Some((row.text(0)?.to_owned(), row.text(1)?.to_owned()));
        self.rows.iter().filter_map(pair).collect()
    }
}

pub struct Row(Vec<Option<String>>);

impl Row {
    /// `None` for a null, and beyond the last column.
    pub fn text(&self, column: usize) -> Option<&str> {
        self.0.get(column)?.as_deref()
    }
}

pub struct Connection {
    pub socket: Socket,
    /// For messages.
    pub server: String,
    /// Numbers the packets of one exchange, in both directions.
    pub sequence: u8,
}

impl Connection {
    pub fn unrecognized(&self) -> Error {
        let server = &self.server;
        Failure::unusable(format!("{server} does not speak MySQL; check the endpoint")).into()
    }

    pub async fn send(&mut self, payload: &[u8]) -> Result<(), Error> {
        if payload.len() > LARGEST_REPLY * 4 {
            return Err(Failure::unusable("a record is too large to store").into());
        }
        let mut packet = (payload.len() as u32).to_le_bytes().to_vec();
        packet[3] = self.sequence;
        packet.extend_from_slice(payload);
        self.sequence = self.sequence.wrapping_add(1);
        let sent = self.socket.send(&packet).await;
        sent.map_err(|error| connection_failure(&self.server, &error).into())
    }

    /// The packet is never empty, and is no error.
    pub async fn receive(&mut self) -> Result<Vec<u8>, Error> {
        let mut header = [0; 4];
        self.fill(&mut header).await?;
        let sequence = std::mem::take(&mut header[3]);
        let length = u32::from_le_bytes(header) as usize;
        if !(1..=LARGEST_REPLY).contains(&length) {
            return Err(self.unrecognized());
        }
        let mut packet = vec![0; length];
        self.fill(&mut packet).await?;
        // A server that is closing the connection says so out of turn.
        if packet[0] == ERROR {
            return Err(self.refusal(&packet));
        }
        if sequence != self.sequence {
            return Err(self.unrecognized());
        }
        self.sequence = sequence.wrapping_add(1);
        Ok(packet)
    }

    async fn fill(&mut self, buffer: &mut [u8]) -> Answer<usize> {
        let filled = self.socket.stream.read_exact(buffer).await;
        filled.map_err(|error| connection_failure(&self.server, &error))
    }

    fn refusal(&self, packet: &[u8]) -> Error {
        let has_state = packet.get(3) == Some(&b'#');
        let mut capabilities = CapabilityFlags::empty();
        capabilities.set(CapabilityFlags::CLIENT_PROTOCOL_41, has_state);
        match ParseBuf(packet).parse(capabilities) {
            Ok(ErrPacket::Error(error)) => Error::Refused {
                code: error.error_code(),
                message: error.message_str().into_owned(),
            },
            _ => self.unrecognized(),
        }
    }

    pub async fn query(&mut self, sql: &str) -> Result<Reply, Error> {
        self.sequence = 0;
        self.send(&[&[Command::COM_QUERY as u8], sql.as_bytes()].concat())
            .await?;
        let first = self.receive().await?;
        match first[..] {
            [OK, ..] => {
                let matched = ParseBuf(&first[1..]).checked_eat_lenenc_int();
                Ok(Reply {
                    matched: matched.ok_or_else(|| self.unrecognized())?,
                    rows: vec![],
                })
            }
            [columns @ ..NULL] => {
                // The columns' descriptions come first, and we know them.
                self.receive_list().await?;
                let packets = self.receive_list().await?;
                let rows = packets.iter().map(|packet| parse_row(packet, columns));
                Ok(Reply {
                    matched: 0,
                    rows: rows
                        .collect::<Option<_>>()
                        .ok_or_else(|| self.unrecognized())?,
                })
            }
            _ => Err(self.unrecognized()),
        }
    }

    async fn receive_list(&mut self) -> Result<Vec<Vec<u8>>, Error> {
        let mut packets = vec![];
        let mut size = 0;
        while size <= LARGEST_PAGE {
            let packet = self.receive().await?;
            if packet[0] == EOF {
                return Ok(packets);
            }
            size += packet.len() + size_of_val(&packet);
            packets.push(packet);
        }
        Err(self.unrecognized())
    }

    /// Without this, the server logs an aborted connection for each run.
    pub async fn quit(mut self) {
        self.sequence = 0;
        let _ = self.send(&[Command::COM_QUIT as u8]).await;
    }
}

/// `text` as SQL that no mode or character set can read in another way.
pub fn literal(text: &str) -> String {
    format!("X'{}'", hex(text.as_bytes()))
}

fn parse_row(packet: &[u8], columns: u8) -> Option<Row> {
    let mut rest = ParseBuf(packet);
    let mut values = vec![];
    for _ in 0..columns {
        if *rest.0.first()? == NULL {
            rest.skip(1);
            values.push(None);
        } else {
            let bytes = rest.checked_eat_lenenc_str()?;
            values.push(Some(String::from_utf8_lossy(bytes).into_owned()));
        }
    }
    Some(Row(values))
}
