//! A certificate authority for one lab, and the identities that it issues.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

use super::folder::{LabFolder, write_private};
use super::{LabResult, cannot};
use crate::cluster::kubeconfig::tls_provider;

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: LabFolder,
}

/// It serves both as a server's and as a client's.
pub struct Identity {
    certificate: rcgen::Certificate,
    key: KeyPair,
}

fn subject(name: &str, group: Option<&str>) -> DistinguishedName {
    let mut subject = DistinguishedName::new();
    group.into_iter().for_each(|group| subject.push(DnType::OrganizationName, group));
    subject.push(DnType::CommonName, name);
    subject
}

fn new_key() -> LabResult<KeyPair> {
    KeyPair::generate().map_err(cannot("make a key"))
}

impl Authority {
    /// Also makes the key that signs the tokens of service accounts.
    pub fn create(folder: &LabFolder) -> LabResult<Self> {
        let mut settings = CertificateParams::default();
        settings.distinguished_name = subject("upheaval-lab", None);
        settings.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        settings.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        let issuer = CertifiedIssuer::self_signed(settings, new_key()?)
            .map_err(cannot("make a certificate authority"))?;
        write_private(&folder.pki("ca.crt"), issuer.pem())?;
        write_private(&folder.pki("ca.key"), issuer.key().serialize_pem())?;
        let tokens = new_key()?;
        write_private(&folder.pki("service-accounts.key"), tokens.serialize_pem())?;
        write_private(&folder.pki("service-accounts.pub"), tokens.public_key_pem())?;
        Ok(Self { issuer, folder: folder.clone() })
    }

    /// Writes FILE.crt and FILE.key.
    pub fn issue(
        &self,
        file: &str,
        name: &str,
        group: Option<&str>,
        hosts: Vec<String>,
    ) -> LabResult<Identity> {
        let failed = cannot(format!("make a certificate for {name}"));
        let mut settings = CertificateParams::new(hosts).map_err(&failed)?;
        settings.distinguished_name = subject(name, group);
        settings.use_authority_key_identifier_extension = true;
        settings.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        let key = new_key()?;
        let certificate = settings.signed_by(&key, &self.issuer).map_err(&failed)?;
        write_private(&self.folder.pki(&format!("{file}.crt")), certificate.pem())?;
        write_private(&self.folder.pki(&format!("{file}.key")), key.serialize_pem())?;
        Ok(Identity { certificate, key })
    }

    pub fn der(&self) -> &CertificateDer<'static> {
        self.issuer.der()
    }

    /// As a `caBundle` has it.
    pub fn bundle(&self) -> String {
        STANDARD.encode(self.issuer.pem())
    }

    /// `credential` is the user's keys, as YAML in one line.
    pub fn kubeconfig(&self, server: &str, credential: &str, namespace: &str) -> String {
        let authority = self.bundle();
        format!(
            "apiVersion: v1\nkind: Config\ncurrent-context: lab\n\
             contexts:\n  - name: lab\n    context: {{cluster: lab, user: lab, namespace: \"{namespace}\"}}\n\
             clusters:\n  - name: lab\n    cluster:\n      server: {server}\n      \
             certificate-authority-data: {authority}\n\
             users:\n  - name: lab\n    user: {{{credential}}}\n"
        )
    }

    /// With `requires_client`, it admits only holders of this authority's certificates.
    pub fn acceptor(&self, server: &Identity, requires_client: bool) -> LabResult<TlsAcceptor> {
        let provider = Arc::new(tls_provider());
        let builder = ServerConfig::builder_with_provider(provider.clone());
        let builder =
            builder.with_safe_default_protocol_versions().map_err(cannot("set up TLS"))?;
        let builder = if requires_client {
            let mut roots = RootCertStore::empty();
            roots.add(self.der().clone()).map_err(cannot("set up TLS"))?;
            let verifier =
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build();
            builder.with_client_cert_verifier(verifier.map_err(cannot("set up TLS"))?)
        } else {
            builder.with_no_client_auth()
        };
        let key = PrivateKeyDer::Pkcs8(server.key.serialize_der().into());
        let config = builder.with_single_cert(vec![server.der().clone()], key);
        Ok(Arc::new(config.map_err(cannot("set up TLS"))?).into())
    }
}

impl Identity {
    pub fn der(&self) -> &CertificateDer<'static> {
        self.certificate.der()
    }

    /// The certificate and the key, each as base64 of PEM.
    pub fn encoded(&self) -> [String; 2] {
        [self.certificate.pem(), self.key.serialize_pem()].map(|pem| STANDARD.encode(pem))
    }

    /// For `Authority::kubeconfig`.
    pub fn credential(&self) -> String {
        let [certificate, key] = self.encoded();
        format!("client-certificate-data: {certificate}, client-key-data: {key}")
    }
}
