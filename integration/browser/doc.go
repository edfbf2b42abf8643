// Package browser tests mqdebug's page in headless Chromium.
//
//	go test ./integration/browser -screenshots /tmp/shots
package browser
