package httpapi

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// Guard keeps strangers and web pages away from next. With a token, each request must bear it.
// Without one, each must name a loopback host, which a page behind a rebound DNS name cannot.
func Guard(token string, next http.Handler) http.Handler {
	want := sha256.Sum256([]byte(token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case isCrossOrigin(r):
			refuse(w, http.StatusForbidden, "requests from other sites' pages are refused")
		case token == "" && !isLoopbackHost(r.Host):
			refuse(w, http.StatusForbidden, "the Host must be localhost or a loopback address, unless the service has a token")
		case token != "" && !offersToken(r, want):
			w.Header().Set("WWW-Authenticate", challenge(r))
			refuse(w, http.StatusUnauthorized, "send the service's token as Authorization: Bearer TOKEN")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// isCrossOrigin covers GET too, unlike [http.CrossOriginProtection], since a read leases messages.
func isCrossOrigin(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site != "same-origin" && site != "none"
	}
	for _, header := range []string{"Origin", "Referer"} { // all that older browsers send
		if source := r.Header.Get(header); source != "" {
			u, err := url.Parse(source)
			return err != nil || u.Host != r.Host
		}
	}
	return false
}

func isLoopbackHost(hostport string) bool {
	host := (&url.URL{Host: hostport}).Hostname()
	if strings.EqualFold(host, "localhost") {
		return true
	}
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback()
}

// offersToken compares digests, so that its time says nothing of the token, not even its length.
func offersToken(r *http.Request, want [sha256.Size]byte) bool {
	got := sha256.Sum256([]byte(strings.TrimSpace(offeredToken(r))))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// offeredToken takes a password too, which is all that a browser can be asked for. It does so only
// for the page, since a browser goes on sending a password unasked.
func offeredToken(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	if _, password, _ := r.BasicAuth(); r.URL.Path == pagePath {
		return password
	}
	return ""
}

func challenge(r *http.Request) string {
	if r.URL.Path == pagePath {
		return `Basic realm="mq serve"`
	}
	return "Bearer"
}
