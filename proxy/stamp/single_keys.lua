-- The common batch: writes of one key each, outside a Cluster. ARGV holds the keys, in order.
-- This is the hot path, and EVAL hashes its text on every call, so it stands apart from format.lua.
local call,pack,keys,fields=redis.call,struct.pack,ARGV,{}
local before=call('HINCRBY',KEYS[1],'__lcnproxy:counter',#keys)-#keys
local time=call('TIME')
local now=time[1]*1000+time[2]/1000
for i=1,#keys do fields[2*i-1]=keys[i] fields[2*i]=pack('>I7I6',before+i,now) end
call('HSET',KEYS[1],unpack(fields))
return 1
