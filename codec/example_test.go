package codec_test

import (
	"fmt"
	"log"
	"strconv"
	"strings"
	"time"

	"github.com/tiercache/tiercache/codec"
)

func Example() {
	type Order struct {
		Items  []string
		Placed time.Time
	}
	orders, err := codec.Study[Order](nil, "")
	if err != nil {
		log.Fatal(err)
	}
	placed := time.Date(2024, 5, 6, 12, 0, 0, 0, time.FixedZone("CEST", 2*3600))
	payload, err := orders.Encode(nil, &Order{[]string{"kettle"}, placed})
	if err != nil {
		log.Fatal(err)
	}
	var order Order
	if err := orders.Decode(payload, &order); err != nil {
		log.Fatal(err)
	}
	fmt.Println(order.Items, order.Placed.Format(time.RFC3339))
	// Output: [kettle] 2024-05-06T12:00:00+02:00
}

func ExampleStudy_refusal() {
	type Job struct{ Done chan bool }
	_, err := codec.Study[Job](nil, "")
	fmt.Println(err)
	// Output: codec: msgpack cannot store Job.Done: a chan is not data; store what it stands for, or leave the field out with the tag `msgpack:"-"`
}

func ExampleJSON() {
	type User struct {
		Name string `json:"name"`
	}
	data, _ := codec.JSON[User]().Append(nil, &User{"Ada"})
	fmt.Println(string(data))
	// Output: {"name":"Ada"}
}

// Digits stores an int as decimal text.
type Digits struct{}

func (Digits) Name() string { return "digits" }

func (Digits) Append(dst []byte, v *int) ([]byte, error) {
	return strconv.AppendInt(dst, int64(*v), 10), nil
}

func (Digits) Decode(data []byte, v *int) (err error) {
	*v, err = strconv.Atoi(string(data))
	return err
}

func ExampleCodec() {
	counts, _ := codec.Study[int](Digits{}, "")
	payload, _ := counts.Encode(nil, new(42))
	fmt.Printf("%q\n", payload)
	// Output: "\x0342"
}

func ExampleType_Encode_compression() {
	pages, _ := codec.Study[string](nil, "")
	payload, _ := pages.Encode(nil, new(strings.Repeat("<li>kettle</li>", 1000)))
	fmt.Println(len(payload) < 100)
	// Output: true
}

func ExampleType_Fingerprint() {
	before, _ := codec.Study[struct{ Cents int }](nil, "")
	after, _ := codec.Study[struct{ Euros int }](nil, "")
	fmt.Println(before.Fingerprint() == after.Fingerprint())
	// Output: false
}

func ExampleType_Copy() {
	lists, _ := codec.Study[[]string](nil, "")
	kept := []string{"kettle"}
	lists.Copy(&kept)[0] = "toaster"
	fmt.Println(lists.Flat(), kept)
	// Output: false [kettle]
}

func ExampleType_HeapSize() {
	blobs, _ := codec.Study[[]byte](nil, "")
	fmt.Println(blobs.HeapSize(new(make([]byte, 1000))))
	// Output: 1024
}
