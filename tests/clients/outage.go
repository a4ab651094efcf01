// Usage: outage standalone|sentinel|cluster PORT NAME
// go-redis does the same work twice. In between the program prints "connected" and waits for a line on its
// input, so that a test can take Redis away.
package main

import (
	"fmt"
	"log"
	"os"
	"time"

	"gopkg.in/redis.v5"
)

const password, patience = "pw", 30 * time.Second

type client interface {
	Process(command redis.Cmder) error
}

func connect(mode, address string) client {
	switch mode {
	case "sentinel":
		return redis.NewFailoverClient(&redis.FailoverOptions{
			MasterName: "main", SentinelAddrs: []string{address}, Password: password, ReadTimeout: patience})
	case "cluster":
		return redis.NewClusterClient(&redis.ClusterOptions{
			Addrs: []string{address}, Password: password, ReadTimeout: patience})
	}
	return redis.NewClient(&redis.Options{Addr: address, Password: password, ReadTimeout: patience})
}

func send(to client, words ...interface{}) interface{} {
	command := redis.NewCmd(words...)
	if err := to.Process(command); err != nil {
		log.Fatal(words, err)
	}
	return command.Val()
}

func work(to client, key string) {
	one := int64(1)
	if send(to, "incr", key) != one || send(to, "lcn", "get", key).(int64) < one ||
		send(to, "timeout", "set", key, "EX", 600) != "OK" || send(to, "timeout", "cancel", key) != one {
		log.Fatal("a wrong reply for ", key)
	}
	send(to, "proxy", "stats")
}

func main() {
	to := connect(os.Args[1], "127.0.0.1:"+os.Args[2])
	work(to, os.Args[3]+":1")
	fmt.Println("connected")
	fmt.Scanln()
	work(to, os.Args[3]+":2")
	fmt.Println("done")
}
