package main

import "testing"

func TestDemoEndsAfterItsDurationAndCountsTheMoney(t *testing.T) {
	wantMatch(t, invoke(t, 0, "demo", "--http", "127.0.0.1:0", "--duration", "200ms"), `No money was lost`)
}
