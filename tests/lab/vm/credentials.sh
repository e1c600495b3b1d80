# shellcheck shell=bash
# A throw-away certificate authority, and users with tokens.

# make_pki DIR ADDRESS: rustls wants version 3 certificates, and a leaf that is not itself a CA.
make_pki() (
    umask 077
    mkdir -p "$1/pki"
    cd "$1/pki" || exit
    local key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -config /dev/null)
    openssl req -x509 "${key[@]}" -keyout ca.key -out ca.crt -days 30 -subj /CN=upheaval-lab \
        -addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign
    openssl req -new "${key[@]}" -keyout server.key -subj /CN=kube-apiserver |
        openssl x509 -req -CA ca.crt -CAkey ca.key -set_serial 2 -days 30 -out server.crt \
            -extfile <(printf '%s\n' basicConstraints=CA:FALSE extendedKeyUsage=serverAuth \
                "subjectAltName=IP:$2,DNS:localhost,DNS:kubernetes.default.svc")
    openssl ecparam -name prime256v1 -genkey -noout -out service-accounts.key
) 2>>"$1/openssl.log"

# add_user DIR URL NAME GROUP KUBECONFIG: takes effect when the API server next starts.
add_user() (
    umask 077
    local token
    token=$(openssl rand -hex 16)
    echo "$token,$3,$3,$4" >>"$1/pki/tokens.csv"
    cat >"$5" <<YAML
apiVersion: v1
kind: Config
current-context: lab
clusters:
  - name: lab
    cluster:
      server: $2
      certificate-authority-data: $(base64 -w0 "$1/pki/ca.crt")
users:
  - name: "$3"
    user:
      token: "$token"
contexts:
  - name: lab
    context:
      cluster: lab
      user: "$3"
YAML
)
