package embedded

// command is a name in capitals and its arguments.
type command []string

func isKeyless(name string) bool {
	switch name {
	case "HELLO", "CLIENT", "PING", "INFO", "TIME", "SCRIPT", "PUBSUB",
		"UNSUBSCRIBE", "PSUBSCRIBE", "PUNSUBSCRIBE":
		return true
	}
	return false
}

func isScript(name string) bool {
	return name == "EVAL" || name == "EVALSHA" || name == "EVAL_RO" || name == "EVALSHA_RO"
}

// takesKeys reports whether every argument is a key.
func takesKeys(name string) bool { return name == "DEL" || name == "EXISTS" }

// isRead reports whether a command only reads the keys that it names.
func isRead(name string) bool {
	switch name {
	case "TYPE", "HGET", "HMGET", "HGETALL", "HKEYS", "HVALS", "HSCAN", "HLEN", "HSTRLEN", "HEXISTS",
		"ZCARD", "ZCOUNT", "ZLEXCOUNT", "ZSCORE", "ZMSCORE", "ZRANK", "ZSCAN",
		"ZRANGE", "ZRANGEBYSCORE", "ZRANGEBYLEX", "ZREVRANGE", "ZREVRANGEBYSCORE", "ZREVRANGEBYLEX",
		"SMEMBERS", "SISMEMBER", "SCARD", "SSCAN", "EXISTS", "XLEN", "XRANGE", "XREVRANGE":
		return true
	}
	return false
}

// isWrite reports whether a command changes one key, and in the same way each time that it is replayed.
func isWrite(name string) bool {
	switch name {
	case "HSET", "HSETNX", "HDEL", "HINCRBY", "SADD", "SREM",
		"ZADD", "ZINCRBY", "ZREM", "ZPOPMIN", "ZREMRANGEBYSCORE", "ZREMRANGEBYRANK", "ZREMRANGEBYLEX":
		return true
	}
	return false
}
