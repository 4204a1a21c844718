package mysql_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tiercache/tiercache/internal/mysqltest"
)

// selfSigned returns a file with a certificate for the loopback address, and its key.
func selfSigned(t *testing.T) string {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "test"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(time.Hour),
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	file := filepath.Join(t.TempDir(), "server.pem")
	check(t, os.WriteFile(file, append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	return file
}

func TestTLS(t *testing.T) {
	t.Parallel()
	file := selfSigned(t)
	db := open(t, mysqltest.Start(t, "--ssl-cert="+file, "--ssl-key="+file))
	db.exec(t, plainItems+"; ALTER USER follower REQUIRE SSL")
	wantRefusal(t, db, db.url, "tls")
	wantRefusal(t, db, db.url+"?tls=true", "tls-ca")

	db.url += "?tls-ca=" + url.QueryEscape(file)
	follow(t, db).expect("INSERT INTO items VALUES (1, 1)", "+id=1 n=1")
}
