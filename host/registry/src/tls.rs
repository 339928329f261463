//! Whom to trust: the system's authorities, and those in the registry's `certs.d` folders.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use crate::{Error, docker_folder, variable};

pub fn for_registry(registry: &str) -> Result<TlsConfig, Error> {
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, but compiles quickly")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    // A system without authorities can still reach a registry that has its own.
    let mut roots = rustls_native_certs::load_native_certs().certs;
    let mut identity = None;
    for path in files(registry)? {
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("crt") => roots.extend(certificates(&path)?),
            Some("cert") if identity.is_none() => identity = Some(client(&path, &provider)?),
            _ => {}
        }
    }
    Ok(TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider)
        .root_certs(RootCerts::new_with_certs(&convert(&roots)))
        .client_cert(identity)
        .build())
}

/// The user's come first.
fn files(registry: &str) -> Result<Vec<PathBuf>, Error> {
    let settings = variable("XDG_CONFIG_HOME").map(PathBuf::from);
    let settings = settings.or_else(|| Some(env::home_dir()?.join(".config")));
    let tops =
        [docker_folder(), settings.map(|top| top.join("docker")), Some("/etc/docker".into())];
    let mut files = Vec::new();
    for folder in tops.into_iter().flatten().map(|top| top.join("certs.d").join(registry)) {
        let entries = match fs::read_dir(&folder).map_err(|error| (error.kind(), error)) {
            Ok(entries) => entries,
            // Root's folder is often closed to other users.
            Err((ErrorKind::NotFound | ErrorKind::PermissionDenied, _)) => continue,
            Err((_, error)) => return Err(unusable(&folder, error)),
        };
        let paths = entries.map(|entry| entry.map(|entry| entry.path()));
        let mut paths = paths.collect::<Result<Vec<_>, _>>().map_err(|e| unusable(&folder, e))?;
        paths.sort();
        files.extend(paths);
    }
    Ok(files)
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found =
        CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    match found.map_err(|error| unusable(path, error))? {
        found if found.is_empty() => Err(unusable(path, "it holds no PEM certificate")),
        found => Ok(found),
    }
}

fn client(path: &Path, provider: &CryptoProvider) -> Result<ClientCert, Error> {
    let (chain, path) = (certificates(path)?, path.with_extension("key"));
    let pem = fs::read(&path).map_err(|error| unusable(&path, error))?;
    // Checked now, while the error can name the file.
    let key = PrivateKeyDer::from_pem_slice(&pem).map_err(|error| unusable(&path, error))?;
    CertifiedKey::from_der(chain.clone(), key, provider).map_err(|error| unusable(&path, error))?;
    let key = PrivateKey::from_pem(&pem).map_err(|error| unusable(&path, error))?;
    Ok(ClientCert::new_with_certs(&convert(&chain), key))
}

fn convert(certificates: &[CertificateDer]) -> Vec<Certificate<'static>> {
    certificates.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
}

fn unusable(path: &Path, reason: impl ToString) -> Error {
    Error::Configuration { path: path.to_owned(), reason: reason.to_string() }
}
