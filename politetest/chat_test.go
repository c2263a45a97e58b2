package politetest_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/polite/polite/politetest"
)

func TestOddFieldsDoNotMakeAChatFree(t *testing.T) {
	for fields, want := range map[string]int{
		`"max_tokens":100.0`:           102,
		`"max_completion_tokens":1e2`:  102,
		`"max_tokens":100,"stream":""`: 102,
		`"max_tokens":"many"`:          18,
	} {
		api := &politetest.API{}
		body := strings.NewReader(`{` + fields + `,"messages":[{"content":"12345678"}]}`)
		api.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", body))
		if got := api.Stats().Tokens; got != want {
			t.Errorf("%s: charged %d tokens, want %d", fields, got, want)
		}
	}
}
