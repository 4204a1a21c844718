package protocodec_test

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/tiercache/tiercache/codec"
	"github.com/tiercache/tiercache/codec/protocodec"
)

func ExampleNew() {
	names, _ := codec.Study(protocodec.New[*wrapperspb.StringValue](), "")
	payload, _ := names.Encode(nil, new(wrapperspb.String("kettle")))
	var name *wrapperspb.StringValue
	err := names.Decode(payload, &name)
	fmt.Println(name.GetValue(), err)
	// Output: kettle <nil>
}

func structs(t *testing.T) *codec.Type[*structpb.Struct] {
	typ, err := codec.Study(protocodec.New[*structpb.Struct](), "")
	if err != nil {
		t.Fatal(err)
	}
	return typ
}

func TestMessagesSurviveAndCopiesAreIsolated(t *testing.T) {
	typ := structs(t)
	full, _ := structpb.NewStruct(map[string]any{"list": []any{1, "two"}})
	for _, want := range []*structpb.Struct{nil, {}, full} {
		var got *structpb.Struct
		payload, err := typ.Encode(nil, &want)
		if err == nil {
			err = typ.Decode(payload, &got)
		}
		if err != nil {
			t.Fatal(err)
		}
		dup := typ.Copy(&got)
		if !proto.Equal(dup, want) {
			t.Errorf("copied %v, want %v", dup, want)
		}
		clear(dup.GetFields()["list"].GetListValue().GetValues())
		if !proto.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		if size := typ.HeapSize(&got); size > 1000 {
			t.Errorf("%v weighs %d bytes, so shared descriptors were counted", got, size)
		}
	}
}

func TestCycleIsAnError(t *testing.T) {
	ring := &structpb.Struct{}
	ring.Fields = map[string]*structpb.Value{"self": structpb.NewStructValue(ring)}
	if _, err := structs(t).Encode(nil, &ring); err == nil || !strings.Contains(err.Error(), "cyclic") {
		t.Errorf("got %v", err)
	}
}

func TestMsgpackPointsHere(t *testing.T) {
	if _, err := codec.Study[*wrapperspb.StringValue](nil, ""); err == nil || !strings.Contains(err.Error(), "protocodec.New") {
		t.Errorf("got %v", err)
	}
}
