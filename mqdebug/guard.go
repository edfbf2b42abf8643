package mqdebug

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

func setSafetyHeaders(h http.Header) {
	h.Set("Cache-Control", "no-store")
	h.Set("Content-Security-Policy", page().policy)
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("X-Content-Type-Options", "nosniff")
}

// checkHost stops DNS rebinding, by which a foreign site becomes the same origin as a port on loopback.
func (h *handler) checkHost(r *http.Request) error {
	local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if !ok || !local.IP.IsLoopback() {
		return nil
	}
	host := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	_, notAddress := netip.ParseAddr(host)
	listed := slices.ContainsFunc(h.hosts, func(name string) bool { return strings.EqualFold(name, host) })
	if notAddress == nil || listed || host == "localhost" || strings.HasSuffix(host, ".localhost") {
		return nil
	}
	return refuse(http.StatusForbidden, "the host %.255q is not known; use localhost, or allow it with mqdebug.WithHosts", host)
}

func (h *handler) checkAction(r *http.Request) error {
	if !h.actions {
		return refuse(http.StatusForbidden, "the page is read-only; the program can allow actions with mqdebug.WithActions")
	}
	if err := h.origins.Check(r); err != nil {
		return refuse(http.StatusForbidden, "%v", err)
	}
	return nil
}
