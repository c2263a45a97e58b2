package fanout_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/polite/polite/fanout"
)

func ExampleMap() {
	ctx := context.Background()
	lines := strings.FieldsSeq("1 2 three 4")
	parse := func(_ context.Context, s string) (int, error) { return strconv.Atoi(s) }

	for r := range fanout.Map(ctx, lines, fanout.Options{Workers: 8, Ordered: true}, parse) {
		if r.Err != nil {
			fmt.Printf("%q failed\n", r.In)
			continue
		}
		fmt.Println(r.Value)
	}
	// Output:
	// 1
	// 2
	// "three" failed
	// 4
}

func ExampleMap_pipeline() {
	lines := strings.FieldsSeq("1 2 three 4")
	parse := func(_ context.Context, s string) (int, error) { return strconv.Atoi(s) }

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel() // stops every stage at once, however the loop ends

	parsed := fanout.Map(ctx, lines, fanout.Options{Workers: 8, Ordered: true}, parse)
	squared := fanout.Map(ctx, parsed, fanout.Options{Workers: 2, Ordered: true},
		func(_ context.Context, r fanout.Result[string, int]) (int, error) {
			return r.Value * r.Value, r.Err
		})
	for r := range squared {
		fmt.Println(r.In.In, r.Value, r.Err)
	}
	// Output:
	// 1 1 <nil>
	// 2 4 <nil>
	// three 0 strconv.Atoi: parsing "three": invalid syntax
	// 4 16 <nil>
}
