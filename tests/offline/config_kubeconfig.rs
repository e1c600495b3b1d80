//! Which kubeconfig is chosen, which proxy, and what a refusal says. No request is sent.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use tempfile::tempdir;
use upheaval::cluster::kubeconfig::{
    CredentialPlugin, KubeconfigFlags, LoadError, client, load_with_env, proxy_from_env,
};

use crate::place::write;

fn kubeconfig(cluster: &str, user: &str) -> String {
    format!(
        "current-context: c\ncontexts: [{{name: c, context: {{cluster: c, user: u}}}}]\n\
         clusters: [{{name: c, cluster: {{{cluster}}}}}]\nusers: [{{name: u, user: {{{user}}}}}]\n"
    )
}

fn environment<'a>(pairs: &'a [(&str, &str)]) -> impl Fn(&str) -> Option<OsString> + 'a {
    |name| pairs.iter().find(|(key, _)| *key == name).map(|(_, value)| value.into())
}

fn load(path: Option<&Path>, env: &[(&str, &str)]) -> Result<kube::Config, LoadError> {
    load_with_env(
        &KubeconfigFlags { kubeconfig: path.map(Into::into), context: None },
        &environment(env),
    )
}

#[test]
fn the_flag_outranks_the_variable_which_outranks_the_home_folder() {
    let folder = tempdir().unwrap();
    let file = |name, host| write(folder.path(), name, kubeconfig(&format!("server: {host}"), ""));
    let (flag, listed) = (file("flag", "flag.invalid"), file("listed", "listed.invalid"));
    file(".kube/config", "home.invalid");
    let host = |flag, list| {
        let env = [("HOME", folder.path().to_str().unwrap()), ("KUBECONFIG", list)];
        let config = load(flag, &env).unwrap();
        assert!(!config.default_retry);
        config.cluster_url.host().unwrap().to_owned()
    };
    assert_eq!(host(Some(&flag), listed.to_str().unwrap()), "flag.invalid");
    assert_eq!(host(None, listed.to_str().unwrap()), "listed.invalid");
    assert_eq!(host(None, ""), "home.invalid");
}

#[test]
fn a_kubeconfig_that_fails_never_gives_way_to_the_pods_own_cluster() {
    let folder = tempdir().unwrap();
    let in_pod = ("KUBERNETES_SERVICE_HOST", "127.0.0.1");
    let missing = folder.path().join("missing");
    write(folder.path(), ".kube/config", "");
    for (outcome, expected) in [
        (load(Some(&missing), &[in_pod]), "cannot read"),
        (load(None, &[in_pod, ("KUBECONFIG", missing.to_str().unwrap())]), "no file in KUBECONFIG"),
        (load(None, &[in_pod, ("HOME", folder.path().to_str().unwrap())]), "no current context"),
        (load(None, &[]), "no kubeconfig was found"),
    ] {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_token_is_not_sent_over_a_network_in_the_clear() {
    let folder = tempdir().unwrap();
    for (server, sent) in
        [("http://a.invalid", false), ("http://[::1]:1", true), ("https://a.invalid", true)]
    {
        let path =
            write(folder.path(), "k", kubeconfig(&format!("server: '{server}'"), "token: t"));
        assert_eq!(load(Some(&path), &[]).unwrap().auth_info.token.is_some(), sent, "{server}");
    }
}

#[tokio::test]
async fn a_refusal_names_the_cause_and_quotes_no_credential() {
    let folder = tempdir().unwrap();
    let user = |user: &str| {
        kubeconfig("server: 'https://127.0.0.1:1', insecure-skip-tls-verify: true", user)
    };
    let cluster = |more: &str| kubeconfig(&format!("server: 'https://127.0.0.1:1', {more}"), "");
    let plugin = |script: &str| user(&format!("exec: {{command: sh, args: [-c, '{script}']}}"));
    for (text, expected) in [
        (user("token: \"hunter2"), "not valid YAML"),
        (user("token: hunter2, token: b"), "`token` is repeated"),
        (user("token: [hunter2]"), "k:4:"),
        (user("as-groups: hunter2"), "k:4:"),
        (user("exec: {interactiveMode: hunter2}"), "k:4:"),
        (user("token: \"hunter2\\nx\""), "line break"),
        (user("tokenFile: sha256~hunter2"), "tokenFile"),
        (
            user("client-certificate-data: aGk=, client-key-data: hunter2!"),
            "`client-key-data` is not base64",
        ),
        (user("client-certificate-data: aGk=, client-key: hunter2"), "`client-key` names"),
        (user("client-certificate-data: aGk=, client-key-data: aGk="), "not PEM"),
        (user("client-certificate-data: aGk="), "`client-key` is missing"),
        (user("exec: {command: no-such-plugin, installHint: brew it}"), "brew it"),
        (plugin("echo hunter2; exit 3"), "exit status: 3"),
        (plugin("echo hunter2"), "no ExecCredential"),
        (plugin(r#"printf %s "{status: {token: \"hunter2\\n\"}}""#), "line break"),
        (cluster("proxy-url: 'ftp://me:hunter2@127.0.0.1'"), "`proxy-url`"),
        (cluster("certificate-authority-data: aGk="), "no PEM certificate"),
        (kubeconfig("server: 'https://me:hunter2@127.0.0.1'", ""), "`server`"),
        (kubeconfig("server: 'https://127.0.0.1:64430000'", ""), "`server`"),
        (user("").replace("current-context: c", "current-context: d"), "one of: c"),
        ("kind: Drill".into(), "not Config"),
    ] {
        let outcome = async {
            let mut config = load(Some(&write(folder.path(), "k", &text)), &[])?;
            Arc::new(CredentialPlugin::default()).fill_credential(&mut config.auth_info).await?;
            client(config)
        };
        let outcome = outcome.await;
        let message = format!("{:?}", outcome.err().unwrap_or_else(|| panic!("accepted {text}")));
        assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
    }
}

#[tokio::test]
async fn a_plugin_that_fails_to_renew_does_not_leak_what_it_printed() {
    let folder = tempdir().unwrap();
    let expired =
        r#"echo '{"status": {"token": "t", "expirationTimestamp": "2001-01-01T00:00:00Z"}}'"#;
    let script = write(folder.path(), "plugin", expired);
    let user = format!("exec: {{command: sh, args: [{script:?}]}}");
    let text = kubeconfig("server: 'https://127.0.0.1:1', insecure-skip-tls-verify: true", &user);
    let user = load(Some(&write(folder.path(), "k", text)), &[]).unwrap().auth_info;
    let plugin = Arc::new(CredentialPlugin::default());
    plugin.fill_credential(&mut user.clone()).await.unwrap();
    write(folder.path(), "plugin", "echo hunter2; exit 3");
    tokio::time::sleep_until(plugin.renewal_time().unwrap()).await;
    let message = format!("{:?}", plugin.fill_credential(&mut user.clone()).await.unwrap_err());
    assert!(message.contains("exit status: 3") && !message.contains("hunter2"), "{message}");
}

#[test]
fn no_proxy_is_read_by_gos_rules() {
    for (no_proxy, url, proxied) in [
        ("", "https://api.a.invalid", true),
        ("*", "https://api.a.invalid", false),
        ("x, A.invalid ,,", "https://api.a.invalid", false),
        ("a.invalid", "https://a.invalid", false),
        ("a.invalid", "https://nota.invalid", true),
        (".a.invalid", "https://a.invalid", true),
        ("*.a.invalid", "https://api.a.invalid", false),
        ("a.invalid:443", "https://a.invalid", false),
        ("a.invalid:443", "https://a.invalid:6443", true),
        ("192.0.2.0/24", "https://192.0.2.7:6443", false),
        ("192.0.2.0/30", "https://192.0.2.7:6443", true),
        ("2.7", "https://192.0.2.7", true),
        ("2001:db8::1", "https://[2001:db8:0::1]:6443", false),
        ("[2001:db8::1]:1", "https://[2001:db8::1]:6443", true),
        ("", "https://localhost:6443", false),
        ("", "https://127.0.0.2", false),
        ("", "http://a.invalid", false),
    ] {
        let env = [("https_proxy", "127.0.0.1:3128"), ("HTTPS_PROXY", ""), ("NO_PROXY", no_proxy)];
        let proxy =
            proxy_from_env(&url.parse().unwrap(), &environment(&env)).map(|uri| uri.to_string());
        assert_eq!(
            proxy.as_deref(),
            proxied.then_some("http://127.0.0.1:3128/"),
            "{no_proxy} {url}"
        );
    }
}
