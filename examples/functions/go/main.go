package main

import "github.com/aws/aws-lambda-go/lambda"

type Event struct {
	Name string `json:"name"`
}

type Answer struct {
	Greeting string `json:"greeting"`
	Calls    int    `json:"calls"`
}

var calls = 0

func handler(event Event) (Answer, error) {
	calls++
	if event.Name == "" {
		event.Name = "world"
	}
	return Answer{"Hello, " + event.Name, calls}, nil
}

func main() {
	lambda.Start(handler)
}
