//! Reads the proxy variables by Go's rules, as kubectl does.
//!
//! hyper-util's matcher follows curl's rules. In NO_PROXY it knows neither ports nor `*.domain`, and
//! `*` does not cover an IP address.

use std::ffi::OsString;
use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;

pub type EnvLookup<'a> = &'a dyn Fn(&str) -> Option<OsString>;

pub const PROCESS_ENV: EnvLookup = &|name| std::env::var_os(name);

/// The proxy that HTTPS_PROXY or HTTP_PROXY gives for `url`, unless NO_PROXY exempts it.
pub fn proxy_from_env(url: &Uri, env: EnvLookup) -> Option<Uri> {
    let variable = |name: &str| {
        let set = |name: &str| env(name)?.into_string().ok().filter(|value| !value.is_empty());
        set(name).or_else(|| set(&name.to_lowercase()))
    };
    let (proxy, default_port) = match url.scheme_str()? {
        "https" => (variable("HTTPS_PROXY")?, 443),
        "http" => (variable("HTTP_PROXY")?, 80),
        _ => return None,
    };
    let (host, port) = (lowercase_host(url), url.port_u16().unwrap_or(default_port));
    let exemptions = variable("NO_PROXY").unwrap_or_default().to_lowercase();
    let exempt = exemptions.split(',').any(|entry| no_proxy_matches(entry.trim(), &host, port));
    if exempt || is_loopback(url) { None } else { parse_proxy_url(&proxy) }
}

pub(super) fn parse_proxy_url(text: &str) -> Option<Uri> {
    let url = parse_url_or_host(text)?;
    match (url.scheme_str()?, url.port()) {
        ("socks5" | "socks5h", None) => format!("socks5://{}:1080", url.authority()?).parse().ok(),
        ("http" | "https" | "socks5" | "socks5h", _) => Some(url),
        _ => None,
    }
}

/// Go reads a bare `host:port` as http, for a server and for a proxy.
pub(super) fn parse_url_or_host(text: &str) -> Option<Uri> {
    let scheme = if text.contains("://") { "" } else { "http://" };
    let url: Uri = format!("{scheme}{}", text.trim()).parse().ok()?;
    let host = url.host().filter(|host| !host.is_empty())?;
    // `Uri` reports an out-of-range port as no port, so check that none was written.
    (url.port().is_some() || url.authority()?.as_str().ends_with(host)).then_some(url)
}

pub(super) fn is_loopback(url: &Uri) -> bool {
    let host = lowercase_host(url);
    host == "localhost" || parse_ip(&host).is_some_and(|address| address.is_loopback())
}

fn lowercase_host(url: &Uri) -> String {
    url.host().unwrap_or_default().to_lowercase()
}

fn parse_ip(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok().map(|address: IpAddr| address.to_canonical())
}

fn no_proxy_matches(entry: &str, host: &str, port: u16) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return parse_ip(host).is_some_and(|address| network.contains(&address));
    }
    let name = match entry.rsplit_once(':').filter(|_| parse_ip(entry).is_none()) {
        Some((name, only)) if only.is_empty() || only.parse() == Ok(port) => name,
        Some(_) => return false,
        None => entry,
    };
    if parse_ip(name).is_some() || parse_ip(host).is_some() {
        return parse_ip(name) == parse_ip(host);
    }
    match name.strip_prefix("*.").or_else(|| name.strip_prefix('.')) {
        Some(domain) => host.ends_with(&format!(".{domain}")),
        None => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
    }
}
