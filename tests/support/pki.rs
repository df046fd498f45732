//! A throw-away certificate authority.

use super::output_of;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, Issuer,
    KeyPair,
};
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::{Duration, SystemTime};
use tempfile::TempDir;

/// Holds `ca`, `server` (for `localhost` only), `client` (no CN), `named` (with one), and the
/// self-signed `own` and `expired`, each as `.crt` and `.key`.
pub struct Pki(TempDir);

fn params(field: DnType, name: &str) -> CertificateParams {
    let mut params = CertificateParams::new(["localhost".to_owned()]).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(field, name);
    params
}

impl Pki {
    pub fn new() -> Self {
        let pki = Self(TempDir::new().unwrap());
        fs::set_permissions(pki.0.path(), PermissionsExt::from_mode(0o755)).unwrap();
        let save = |name: &str, certificate: String, key: &KeyPair| {
            fs::write(pki.path(&format!("{name}.crt")), certificate).unwrap();
            fs::write(pki.path(&format!("{name}.key")), key.serialize_pem()).unwrap();
        };
        let self_signed = |name: &str, year: i32| {
            let mut params = params(DnType::CommonName, name);
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            params.not_after = rcgen::date_time_ymd(year, 1, 1);
            let issuer =
                CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
            save(name, issuer.pem(), issuer.key());
            issuer
        };
        let ca = self_signed("ca", 2200);
        self_signed("own", 2200);
        self_signed("expired", 2001);
        for (name, field) in [
            ("server", DnType::OrganizationName),
            ("client", DnType::OrganizationName),
            ("named", DnType::CommonName),
        ] {
            let key = KeyPair::generate().unwrap();
            save(
                name,
                params(field, name).signed_by(&key, &ca).unwrap().pem(),
                &key,
            );
        }
        pki
    }

    /// Replaces the certificate with this CN by one that ends after `lifetime`.
    pub fn renew(&self, name: &str, lifetime: Duration) {
        let key = |name: &str| {
            let pem = fs::read_to_string(self.path(&format!("{name}.key")));
            KeyPair::from_pem(&pem.unwrap()).unwrap()
        };
        let ca = Issuer::new(params(DnType::CommonName, "ca"), key("ca"));
        let mut params = params(DnType::CommonName, name);
        params.not_after = (SystemTime::now() + lifetime).into();
        let pem = params.signed_by(&key(name), &ca).unwrap().pem();
        fs::write(self.path(&format!("{name}.crt")), pem).unwrap();
    }

    pub fn path(&self, file: &str) -> String {
        self.0.path().join(file).display().to_string()
    }

    /// Runs `script` among these files. `new NAME CN ...` makes a key and a request, and
    /// `sign NAME ISSUER ...` its certificate.
    pub fn openssl(&self, script: &str) {
        let functions = r#"set -e; umask 077
        new() { openssl req -nodes -newkey ec -pkeyopt ec_paramgen_curve:${CURVE:-P-256} \
            -keyout $1.key -subj "/CN=$2" -out $1.${OUT:-csr} "${@:3}"; }
        own() { OUT=crt new "$@" -x509; }
        sign() { openssl x509 -req -in $1.csr -CA $2.crt -CAkey $2.key -out $1.crt "${@:3}"; }"#;
        let mut bash = Command::new("bash");
        bash.current_dir(self.path(""));
        output_of(bash.args([
            "-c",
            &format!("{functions}\n{script}\nchmod 644 *.crt; chmod 600 client.key"),
        ]));
    }

    #[allow(deprecated, reason = "see src/net/tls/mod.rs")]
    pub fn server_config(&self, name: &str) -> ServerConfig {
        let certificate = CertificateDer::from_pem_file(self.path(&format!("{name}.crt"))).unwrap();
        let key = PrivateKeyDer::from_pem_file(self.path(&format!("{name}.key"))).unwrap();
        ServerConfig::builder()
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key)
            .unwrap()
    }
}
