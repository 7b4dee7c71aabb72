//! Certificates and keys as OpenSSL makes them.

use std::process::Command;

use tempfile::TempDir;

/// A folder with `ca.pem`, which has signed `chain.pem` (through an intermediate), `expired.pem`
/// and `elsewhere.pem`. Those and the self-signed `own.pem` are for the key in `pkcs8.key` and
/// `sec1.key`. `rsa.pem` is for `pkcs1.key`. All but `elsewhere.pem` are for localhost.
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
