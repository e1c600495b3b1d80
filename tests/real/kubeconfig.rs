//! Each form of kubeconfig logs in to a real API server as the user that kubectl logs in as.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::{fs, thread};

use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use upheaval::cluster::kubeconfig;
use upheaval::cluster::kubeconfig::KubeconfigFlags;

use crate::lab::{ControlPlane, Site};

/// Issues the credentials that the forms use.
const SET_UP: &str = r#"
openssl req -new -newkey rsa:2048 -nodes -keyout user.key -subj /CN=holder -out user.csr
echo extendedKeyUsage=clientAuth >extensions
openssl x509 -req -in user.csr -CA pki/ca.crt -CAkey pki/ca.key -set_serial 9 -extfile extensions -out user.crt
# OpenSSL 3.2 and later make version 1 only when asked.
openssl req -x509v1 -config /dev/null -key user.key -subj /CN=old -out v1.crt ||
    openssl x509 -req -in user.csr -signkey user.key -out v1.crt
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-521 -nodes -keyout p521.key -subj /CN=big -out p521.crt
grep ,drill, tokens.csv | cut -d, -f1 >token
printf %s "$(cat token)" >bare-token
reply='{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{%s}}'
pem() { sed 's/$/\\n/' "$1" | tr -d '\n'; }
printf "$reply" "\"token\":\"$(cat token)\"" >token.json
printf "$reply" "\"clientCertificateData\":\"$(pem user.crt)\",\"clientKeyData\":\"$(pem user.key)\"" >cert.json
printf '#!/bin/sh\ncat "$(dirname "$0")/$1"\n' >plugin
chmod +x plugin
base64 pki/ca.crt >ca.base64
"#;

struct Server(ControlPlane);

impl Server {
    fn start() -> Self {
        let server = Self(std::thread::spawn(|| ControlPlane::bare(false)).join().unwrap());
        let output = server.shell(SET_UP).unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        server
    }

    fn shell(&self, script: &str) -> io::Result<std::process::Output> {
        Command::new("bash").args(["-ec", script]).current_dir(&self.0.dir).output()
    }

    fn read(&self, name: &str) -> String {
        self.0.read(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.0.dir.join(name);
        fs::write(&path, content).unwrap();
        path.to_str().unwrap().to_owned()
    }

    async fn assert_both_log_in(&self, env: &[(&str, &str)], context: Option<&str>, user: &str) {
        let kubectl = Command::new(self.0.dir.join("bin/kubectl"))
            .args(["auth", "whoami", "-o", "jsonpath={.status.userInfo.username}"])
            .args(context.map(|name| format!("--context={name}")))
            .env_clear()
            .envs([("PATH", Path::new("/usr/bin:/bin")), ("HOME", &self.0.dir)])
            .envs(env.iter().copied())
            .output()
            .unwrap();
        assert_eq!(String::from_utf8_lossy(&kubectl.stdout), user, "{env:?}: {kubectl:?}");

        let lookup =
            |name: &str| env.iter().find(|(key, _)| *key == name).map(|(_, v)| OsString::from(v));
        let access = KubeconfigFlags { kubeconfig: None, context: context.map(Into::into) };
        let mut config = kubeconfig::load_with_env(&access, &lookup).unwrap();
        std::sync::Arc::new(kubeconfig::CredentialPlugin::default())
            .fill_credential(&mut config.auth_info)
            .await
            .unwrap();
        let client = kubeconfig::client(config);
        let reviews = kube::Api::all(client.unwrap_or_else(|error| panic!("{env:?}: {error}")));
        let review = reviews.create(&Default::default(), &SelfSubjectReview::default()).await;
        let status = review.unwrap_or_else(|error| panic!("{env:?}: {error:?}")).status.unwrap();
        assert_eq!(status.user_info.unwrap().username.unwrap(), user, "{env:?}");
    }
}

/// An HTTP proxy that leads every tunnel to `target`, whatever host was asked for.
fn proxy_to(target: String) -> String {
    fn relay(mut from: TcpStream, mut to: TcpStream) {
        thread::spawn(move || io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Write)));
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut caller in listener.incoming().flatten() {
            BufReader::new(&caller).lines().map_while(Result::ok).find(String::is_empty);
            caller.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let server = TcpStream::connect(&target).unwrap();
            relay(caller.try_clone().unwrap(), server.try_clone().unwrap());
            relay(server, caller);
        }
    });
    url
}

fn text(cluster: &str, user: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Config\ncurrent-context: c\n\
         contexts: [{{name: c, context: {{cluster: c, user: u}}}}]\n\
         clusters: [{{name: c, cluster: {{{cluster}}}}}]\nusers: [{{name: u, user: {{{user}}}}}]\n"
    )
}

#[tokio::test]
#[ignore = "needs etcd and kube-apiserver"]
async fn kubeconfigs_that_kubectl_takes_log_in_as_the_same_user() {
    let server = Server::start();
    let url = server.read("url");
    let token = format!("token: '{}'", server.read("token"));
    let cluster = format!("server: '{url}', certificate-authority: pki/ca.crt");
    let proxy = proxy_to(url.replace("https://", ""));
    let behind_proxy = "server: 'https://api.invalid', tls-server-name: localhost, certificate-authority: pki/ca.crt";
    let exec = |reply: &str| {
        format!(
            "exec: {{apiVersion: client.authentication.k8s.io/v1, command: ./plugin, args: [{reply}], \
             env: null, interactiveMode: IfAvailable, provideClusterInfo: true}}"
        )
    };
    let folded =
        format!("server: '{url}/', certificate-authority-data: {:?}", server.read("ca.base64"));
    let clean = text(&cluster, &token);
    let windows = format!("\u{feff}---\n{clean}").replace('\n', "\r\n");

    let forms: Vec<(&str, Vec<u8>, &str)> = vec![
        ("utf-16", windows.encode_utf16().flat_map(u16::to_le_bytes).collect(), "drill"),
        ("windows", windows.into(), "drill"),
        ("token-file", text(&cluster, "tokenFile: token").into(), "drill"),
        ("file-over-token", text(&cluster, "token: old, tokenFile: bare-token").into(), "drill"),
        (
            "token-over-lost-file",
            text(&cluster, &format!("{token}, tokenFile: lost")).into(),
            "drill",
        ),
        (
            "certificate",
            text(&cluster, "client-certificate: user.crt, client-key: user.key, token: ''").into(),
            "holder",
        ),
        ("exec-token", text(&cluster, &exec("token.json")).into(), "drill"),
        ("exec-certificate", text(&cluster, &exec("cert.json")).into(), "holder"),
        ("impersonation", text(&cluster, &format!("{token}, as: other")).into(), "other"),
        ("folded", text(&folded, &token).into(), "drill"),
("own-certificate", text(&cluster.replace("ca.crt", "server.crt"), &token).into(), "drill"),
("unused-entries", clean.replace("contexts: [", "contexts: [{name: half, context: {user: u}}, {context: {cluster: c}}, ")
    .replace("users: [", "users: [{name: old, user: {auth-provider: {config: null}, extensions: [{name: e}]}}, ").into(), "drill"),
        (
            "insecure",
            text(&format!("server: '{url}', insecure-skip-tls-verify: yes"), &token).into(),
            "drill",
        ),
        (
            "proxy-url",
            text(&format!("{behind_proxy}, proxy-url: '{proxy}'"), &token).into(),
            "drill",
        ),
    ];
    for (name, content, user) in forms {
        let path = server.write(&format!("{name}.yaml"), content);
        server.assert_both_log_in(&[("KUBECONFIG", &path), ("NO_PROXY", "*")], None, user).await;
    }

    let path = server.write("proxied.yaml", text(behind_proxy, &token));
    let env = [("KUBECONFIG", &*path), ("HTTPS_PROXY", &proxy), ("NO_PROXY", ",<local>,a/b")];
    server.assert_both_log_in(&env, None, "drill").await;

    let first = format!("current-context: ''\nusers: [{{name: u, user: {{{token}, as: first}}}}]");
    let list = [
        server.write("first.yaml", first),
        "/no/such/file".into(),
        String::new(),
        server.write("empty.yaml", ""),
        server.write("clean.yaml", clean),
        server.write("last.yaml", server.read("admin.kubeconfig")),
    ]
    .join(":");
    server.assert_both_log_in(&[("KUBECONFIG", &list)], None, "first").await;
    server.assert_both_log_in(&[("KUBECONFIG", &list)], Some("lab"), "admin").await;

    for (user, words) in [
        ("client-certificate: v1.crt, client-key: user.key", "X.509 version 1"),
        ("client-certificate: p521.crt, client-key: p521.key", "such as P-521"),
    ] {
        let path = server.write("refused.yaml", text(&cluster, user));
        let config =
            kubeconfig::load(&KubeconfigFlags { kubeconfig: Some(path.into()), context: None });
        let refusal = kubeconfig::client(config.unwrap()).err().unwrap().to_string();
        assert!(refusal.contains(words) && refusal.contains("kubectl create token"), "{refusal}");
    }

    // As `openssl req -x509` makes them, which marks each as an authority.
    let self_signed = |name: &str, address: &str| {
        format!(
            "openssl req -x509 -key user.key -subj /CN=api -addext subjectAltName=IP:{address} -out {name}.crt\n"
        )
    };
    let script = [self_signed("own", "127.0.0.1"), self_signed("misnamed", "127.0.0.9")].concat();
    assert!(server.shell(&script).unwrap().status.success());
    for (shown, trusted, works) in [
        ("own", "own", true),
        ("misnamed", "misnamed", false),
        ("own", "pki/ca", false),
        ("own", "pki/server", false),
    ] {
        assert!(
            server
                .shell(&format!("cp {shown}.crt site.crt; cp user.key site.key"))
                .unwrap()
                .status
                .success()
        );
        let site = Site::with_certificate(Some(server.0.dir.join("site")), |_| (200, "{}"));
        let path = server.write(
            "site.yaml",
            text(&format!("server: '{}', certificate-authority: {trusted}.crt", site.url), &token),
        );
        let config =
            kubeconfig::load(&KubeconfigFlags { kubeconfig: Some(path.into()), context: None });
        let reply = kubeconfig::client(config.unwrap())
            .unwrap()
            .request_text(http::Request::get("/").body(vec![]).unwrap())
            .await;
        assert_eq!(
            (reply.is_ok(), site.visits().len()),
            (works, usize::from(works)),
            "{shown}, {trusted}: {reply:?}"
        );
    }
}
