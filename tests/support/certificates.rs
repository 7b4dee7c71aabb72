//! Certificates and keys as OpenSSL makes them.

use std::process::Command;

use tempfile::TempDir;

/// Makes a folder of certificates and keys. `pkcs8.key` and `sec1.key` are one P-256 key in two
/// formats, and every certificate is for that key and for localhost, unless this says otherwise.
///
/// | file | what it is |
/// |---|---|
/// | `ca.pem` | The root, for `ca.key` |
/// | `leaf.pem`, `middle.pem`, `chain.pem` | A certificate, the intermediate that signed it, and both |
/// | `expired.pem`, `elsewhere.pem` | Signed by the root; the second is for `elsewhere.invalid` |
/// | `version1.pem` | Signed by the root, in X.509 version 1 |
/// | `own.pem`, `unnamed.pem` | Self-signed; the second has a common name and no subjectAltName |
/// | `rsa.pem` | Self-signed, for the RSA key in `pkcs1.key` |
pub fn make() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let script = r#"
        for name in ca middle pkcs8; do
            openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out $name.key
        done
        openssl ec -in pkcs8.key -out sec1.key
        openssl genrsa -traditional -out pkcs1.key 2048
        own='-subj /CN=localhost -addext subjectAltName=DNS:localhost'
        openssl req -x509 -key pkcs8.key $own -out own.pem
        openssl req -x509 -key pkcs1.key $own -out rsa.pem
        openssl req -x509 -key ca.key -subj /CN=ca -out ca.pem
        sign() {
            echo "$5" > extensions
            openssl req -new -key $2.key -subj /CN=$1 |
                openssl x509 -req -CA $3.pem -CAkey $3.key -days $4 -extfile extensions -out $1.pem
        }
        sign middle middle ca 2 basicConstraints=critical,CA:TRUE
        sign leaf pkcs8 middle 2 subjectAltName=DNS:localhost
        sign elsewhere pkcs8 ca 2 subjectAltName=DNS:elsewhere.invalid
        sign expired pkcs8 ca 0 subjectAltName=DNS:localhost
        cat leaf.pem middle.pem > chain.pem
        openssl req -x509 -key pkcs8.key -subj /CN=localhost -out unnamed.pem
        # From OpenSSL 3.2 on, version 1 has to be asked for.
        openssl req -x509v1 -key pkcs8.key -subj /CN=localhost -CA ca.pem -CAkey ca.key \
            -config /dev/null -out version1.pem ||
            openssl req -new -key pkcs8.key -subj /CN=localhost |
            openssl x509 -req -CA ca.pem -CAkey ca.key -out version1.pem
        made=$(date +%s)
        while [ "$(date +%s)" = "$made" ]; do sleep 0.05; done
    "#;
    let output = Command::new("sh")
        .args(["-ec", script])
        .current_dir(&folder)
        .output();
    assert!(output.as_ref().unwrap().status.success(), "{output:?}");
    folder
}
