//! The library's own way to a server.

use super::{Kind, Server};
use lead_exec::net::{Credentials, Token};
use lead_exec::store::Store;
use lead_exec::store::endpoint::Endpoint;
use lead_exec::store::kubernetes::Address;
use std::rc::Rc;

impl Server {
    /// A connection through `port`.
    pub fn store(&self, port: u16) -> Rc<dyn Store> {
        let variables = self.variables(port);
        let variable = |name: &str| {
            variables
                .iter()
                .find(|(key, _)| key.ends_with(name))
                .map(|(_, value)| value.clone())
        };
        let api = || variable("_API").unwrap().parse().unwrap();
        let endpoint = match self.kind {
            Kind::D1 => Endpoint::D1 {
                api: api(),
                account: "account".into(),
                database: "database".into(),
            },
            Kind::Kubernetes => Endpoint::Kubernetes(Address::at(api()).into()),
            _ => Endpoint::parse(&variable("ENDPOINT").unwrap()).unwrap(),
        };
        let mut credentials = Credentials {
            token: variable("TOKEN").map(Token::Value),
            ..Credentials::default()
        };
        credentials.tls.ca = variable("CA_FILE").map(Into::into);
        endpoint.open(credentials).unwrap()
    }

    /// What `doctor` is told, a finding on each line.
    pub fn audit(&self) -> String {
        let store = self.store(self.port);
        crate::support::block_on(store.audit("room"))
            .unwrap()
            .join("\n")
    }
}
