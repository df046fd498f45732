//! From an address to a connection that is logged in.
//!
//! The packets and the password schemes are `mysql_common`'s. The socket is ours, so that TLS and
//! name look-ups work as on every other store, and a dropped request closes its connection.

use super::connection::{Connection, EOF, Error, OK};
use super::url::{MySqlUrl, TlsMode};
use crate::core::failure::Failure;
use crate::core::text::excerpt;
use crate::net::socket::{Address, Socket};
use crate::net::{Credentials, LARGEST_PAGE, Token};
use anyhow::Result;
use mysql_common::collations::CollationId;
use mysql_common::constants::CapabilityFlags as Flags;
use mysql_common::crypto::{der, rsa};
use mysql_common::io::ParseBuf;
use mysql_common::packets::{
    AuthPlugin, AuthSwitchRequest, HandshakePacket, HandshakeResponse, SslRequest,
};
use mysql_common::proto::MySerialize;
use mysql_common::scramble::{scramble_native, scramble_sha256};
use rustls::ClientConfig;
use rustls::pki_types::{SubjectPublicKeyInfoDer, pem::PemObject};
use std::sync::Arc;
use x509_cert::der::{Decode, asn1::UintRef};
use x509_cert::spki::SubjectPublicKeyInfoRef;

/// With `FOUND_ROWS`, a write that changes nothing still tells that its conditions held.
const CAPABILITIES: Flags = Flags::CLIENT_PROTOCOL_41
    .union(Flags::CLIENT_LONG_PASSWORD)
    .union(Flags::CLIENT_FOUND_ROWS)
    .union(Flags::CLIENT_TRANSACTIONS)
    .union(Flags::CLIENT_CONNECT_WITH_DB)
    .union(Flags::CLIENT_SECURE_CONNECTION)
    .union(Flags::CLIENT_PLUGIN_AUTH);
/// Any version from 5.5.3 on makes the connection's character set utf8mb4.
const SERVER_VERSION: (u16, u16, u16) = (5, 7, 0);

// The steps of caching_sha2_password.
const MORE_DATA: u8 = 1;
const SEND_PUBLIC_KEY: u8 = 2;
const FAST_PATH_PASSED: u8 = 3;
const SEND_PASSWORD: u8 = 4;
/// What RSA's OAEP padding takes of a block.
const PADDING: usize = 42;

pub struct Connector {
    /// For messages.
    pub server: String,
    pub address: Address,
    pub mode: TlsMode,
    tls: Arc<ClientConfig>,
    user: String,
    password: Option<Token>,
    database: String,
}

impl Connector {
    pub fn new(url: &MySqlUrl, credentials: Credentials) -> Result<Self> {
        let (mode, tls) = url.tls(credentials.tls)?;
        let of_client = std::env::var("MYSQL_PWD").ok();
        let of_client = of_client.filter(|password| !password.is_empty());
        let password = url.login.password.clone().or(credentials.token);
        Ok(Self {
            server: format!("MySQL at {}", url.address),
            address: url.address.clone(),
            mode,
            tls: tls.into(),
            user: url.login.user.clone().unwrap_or_default(),
            password: password.or(of_client.map(Token::Value)),
            database: url.database.clone(),
        })
    }

    pub async fn connect(&self) -> Result<Connection, Error> {
        let password = self.password.as_ref().map(Token::current).transpose()?;
        let mut connection = Connection {
            socket: Socket::connect(&self.server, &self.address).await?,
            server: self.server.clone(),
            sequence: 0,
        };
        let packet = connection.receive().await?;
        let greeting = ParseBuf(&packet).parse::<HandshakePacket>(());
        let greeting = greeting.map_err(|_| connection.unrecognized())?;
        if !greeting.capabilities().contains(Flags::CLIENT_FOUND_ROWS) {
            return Err(connection.unrecognized());
        }

        let mut capabilities = CAPABILITIES;
        if let Some(host) = self.tls_host(&greeting)? {
            capabilities |= Flags::CLIENT_SSL;
            let collation = CollationId::UTF8MB4_GENERAL_CI as u8;
            let request = SslRequest::new(capabilities, LARGEST_PAGE as u32, collation);
            connection.send(&serialized(&request)).await?;
            connection.socket = connection
                .socket
                .secure(&self.server, host, &self.tls)
                .await?;
        }

        let is_unix = matches!(self.address, Address::Unix(_));
        let mut challenge = Challenge {
            password: password.unwrap_or_default().into_bytes(),
            nonce: greeting.nonce(),
            is_encrypted: is_unix || capabilities.contains(Flags::CLIENT_SSL),
            is_verified: is_unix || self.mode >= TlsMode::VerifyCa,
        };
        let plugin = match greeting.auth_plugin() {
            Some(AuthPlugin::CachingSha2Password) => AuthPlugin::CachingSha2Password,
            _ => AuthPlugin::MysqlNativePassword,
        };
        let response = HandshakeResponse::new(
            Some(challenge.answer(&plugin)?),
            SERVER_VERSION,
            Some(self.user.as_bytes()),
            Some(self.database.as_bytes()),
            Some(plugin),
            capabilities,
            None,
            LARGEST_PAGE as u32,
        );
        connection.send(&serialized(&response)).await?;
        challenge.finish(&mut connection).await?;
        Ok(connection)
    }

    /// `None` if we go on without TLS.
    fn tls_host(&self, greeting: &HandshakePacket) -> Result<Option<&str>, Failure> {
        let is_offered = greeting.capabilities().contains(Flags::CLIENT_SSL);
        match (&self.address, self.mode) {
            (Address::Unix(_), _) | (_, TlsMode::Disabled) => Ok(None),
            (Address::Tcp { host, .. }, _) if is_offered => Ok(Some(host)),
            (_, TlsMode::Preferred) => Ok(None),
            _ => Err(Failure::unusable(format!(
                "{} does not offer TLS; switch it on there, or lower ssl-mode",
                self.server
            ))),
        }
    }
}

fn serialized(packet: &impl MySerialize) -> Vec<u8> {
    let mut bytes = vec![];
    packet.serialize(&mut bytes);
    bytes
}

struct Challenge {
    password: Vec<u8>,
    nonce: Vec<u8>,
    is_encrypted: bool,
    /// The server's certificate was checked, or the socket is local.
    is_verified: bool,
}

impl Challenge {
    fn terminated_password(&self) -> Vec<u8> {
        [&self.password[..], &[0]].concat()
    }

    fn answer(&self, plugin: &AuthPlugin) -> Result<Vec<u8>, Failure> {
        let scrambled = match plugin {
            AuthPlugin::MysqlNativePassword => {
                scramble_native(&self.nonce, &self.password).map(Vec::from)
            }
            AuthPlugin::CachingSha2Password => {
                scramble_sha256(&self.nonce, &self.password).map(Vec::from)
            }
            AuthPlugin::MysqlClearPassword if self.is_verified => Some(self.terminated_password()),
            AuthPlugin::MysqlClearPassword => {
                return Err(Failure::denied(
                    "the server wants the password as it is; set ssl-mode=VERIFY_IDENTITY",
                ));
            }
            other => {
                return Err(Failure::denied(format!(
                    "the server wants a login by {}; check the user, and give it \
                     caching_sha2_password or mysql_native_password",
                    excerpt(&String::from_utf8_lossy(other.as_bytes()))
                )));
            }
        };
        Ok(scrambled.unwrap_or_default())
    }

    async fn finish(&mut self, connection: &mut Connection) -> Result<(), Error> {
        // The longest way is a switch of plugin, a call for the password, a key, and the verdict.
        for _ in 0..4 {
            let packet = connection.receive().await?;
            let answer = match &packet[..] {
                [OK, ..] => return Ok(()),
                [EOF, ..] => {
                    let switch = ParseBuf(&packet).parse::<AuthSwitchRequest>(());
                    let switch = switch.map_err(|_| connection.unrecognized())?;
                    self.nonce = switch.plugin_data().to_vec();
                    self.answer(&switch.auth_plugin())?
                }
                [MORE_DATA, FAST_PATH_PASSED] => continue,
                [MORE_DATA, SEND_PASSWORD] if self.is_encrypted => self.terminated_password(),
                [MORE_DATA, SEND_PASSWORD] => vec![SEND_PUBLIC_KEY],
                [MORE_DATA, pem @ ..] => self.encrypted_password(pem).ok_or_else(|| {
                    Failure::denied("the server's key cannot carry this password; use TLS")
                })?,
                _ => break,
            };
            connection.send(&answer).await?;
        }
        Err(connection.unrecognized())
    }

    /// `mysql_common` panics at a bad key or a long password, so both are checked first.
    fn encrypted_password(&self, pem: &[u8]) -> Option<Vec<u8>> {
        let info = SubjectPublicKeyInfoDer::from_pem_slice(pem).ok()?;
        let info = SubjectPublicKeyInfoRef::from_der(&info).ok()?;
        let numbers = info.subject_public_key.as_bytes()?;
        <[UintRef; 2]>::from_der(numbers).ok()?;
        let (modulus, exponent) = der::parse_pub_key_pkcs1(numbers);
        let key = rsa::PublicKey::new(modulus, exponent);

        let password = self.terminated_password().into_iter();
        let masked = password.zip(self.nonce.iter().cycle());
        let block: Vec<u8> = masked.map(|(byte, mask)| byte ^ mask).collect();
        let fits = (block.len() + PADDING..=1024).contains(&key.num_octets());
        fits.then(|| key.encrypt_block(block, rsa::Pkcs1OaepPadding::new(rsa::GetRandom)))
    }
}
