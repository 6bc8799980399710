// Package netutil reads addresses.
package netutil

import (
	"net"
	"net/url"
	"strings"
)

// BracketIPv6 mends what the kubelet makes of $(POD_IP):8080 in an IPv6 cluster.
func BracketIPv6(address string) string {
	if at := strings.LastIndex(address, ":"); at > 0 && net.ParseIP(address[:at]) != nil {
		return net.JoinHostPort(address[:at], address[at+1:])
	}
	return address
}

// ParseHTTP reads an http or https URL with a host, and returns nil for any other text.
func ParseHTTP(text string) *url.URL {
	address, err := url.Parse(text)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil
	}
	return address
}
