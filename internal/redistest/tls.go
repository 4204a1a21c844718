package redistest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"
)

// StartTLS is like [Start], but the server speaks only TLS. The returned
// configuration trusts its certificate; clients need none of their own.
func StartTLS(tb TB, args ...string) (*Server, *tls.Config) {
	tb.Helper()
	cert, key, err := selfSigned()
	must(tb, "generate a certificate", err)
	file := filepath.Join(tb.TempDir(), "server.pem")
	must(tb, "write the certificate", os.WriteFile(file, append(key, cert...), 0o600))

	client := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: loopback}
	client.RootCAs.AppendCertsFromPEM(cert)

	config := func(s *Server) string {
		return s.baseConfig() + fmt.Sprintf(`port 0
tls-port %d
tls-cert-file %[2]q
tls-key-file %[2]q
tls-auth-clients no
`, s.port, file)
	}
	return start(tb, config, client.Clone(), args...), client
}

// selfSigned returns a certificate for the loopback address and its key, both
// as PEM.
func selfSigned() (cert, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "redistest"},
		IPAddresses: []net.IP{net.ParseIP(loopback)},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().AddDate(1, 0, 0),
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	if err != nil {
		return nil, nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		return nil, nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), nil
}
