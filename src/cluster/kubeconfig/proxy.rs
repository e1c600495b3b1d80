//! The proxy variables, read by Go's rules so that they mean what they mean to kubectl.

use std::ffi::OsString;
use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;

/// Looks up an environment variable.
pub type EnvLookup<'a> = &'a dyn Fn(&str) -> Option<OsString>;

/// The proxy that HTTPS_PROXY or HTTP_PROXY gives for `url`, unless NO_PROXY exempts it.
pub fn proxy_for(url: &Uri) -> Option<Uri> {
    proxy_in(url, &|name| std::env::var_os(name))
}

/// [`proxy_for`] in a given environment.
pub fn proxy_in(url: &Uri, env: EnvLookup) -> Option<Uri> {
    let variable = |name: &str| {
        let set = |name: &str| env(name)?.into_string().ok().filter(|value| !value.is_empty());
        set(name).or_else(|| set(&name.to_lowercase()))
    };
    let (proxy, usual_port) = match url.scheme_str()? {
        "https" => (variable("HTTPS_PROXY")?, 443),
        "http" => (variable("HTTP_PROXY")?, 80),
        _ => return None,
    };
    let (host, port) = (host(url), url.port_u16().unwrap_or(usual_port));
    let exemptions = variable("NO_PROXY").unwrap_or_default().to_lowercase();
    let exempt = exemptions.split(',').any(|entry| exempts(entry.trim(), &host, port));
    if exempt || is_local(url) { None } else { parse(&proxy) }
}

pub(super) fn parse(text: &str) -> Option<Uri> {
    let url = url_or_host(text)?;
    match (url.scheme_str()?, url.port()) {
        ("socks5" | "socks5h", None) => format!("socks5://{}:1080", url.authority()?).parse().ok(),
        ("http" | "https" | "socks5" | "socks5h", _) => Some(url),
        _ => None,
    }
}

/// Go reads a bare `host:port` as http, for a server and for a proxy.
pub(super) fn url_or_host(text: &str) -> Option<Uri> {
    let scheme = if text.contains("://") { "" } else { "http://" };
    let url: Uri = format!("{scheme}{}", text.trim()).parse().ok()?;
    let host = url.host().filter(|host| !host.is_empty())?;
    // `Uri` reports an out-of-range port as no port, so check that none was written.
    (url.port().is_some() || url.authority()?.as_str().ends_with(host)).then_some(url)
}

pub(super) fn is_local(url: &Uri) -> bool {
    let host = host(url);
    host == "localhost" || address(&host).is_some_and(|address| address.is_loopback())
}

fn host(url: &Uri) -> String {
    url.host().unwrap_or_default().to_lowercase()
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok().map(|address: IpAddr| address.to_canonical())
}

fn exempts(entry: &str, host: &str, port: u16) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return address(host).is_some_and(|address| network.contains(&address));
    }
    let name = match entry.rsplit_once(':').filter(|_| address(entry).is_none()) {
        Some((name, only)) if only.is_empty() || only.parse() == Ok(port) => name,
        Some(_) => return false,
        None => entry,
    };
    if address(name).is_some() || address(host).is_some() {
        return address(name) == address(host);
    }
    match name.strip_prefix("*.").or_else(|| name.strip_prefix('.')) {
        Some(domain) => host.ends_with(&format!(".{domain}")),
        None => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
    }
}
