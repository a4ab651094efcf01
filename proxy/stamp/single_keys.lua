-- The common batch: writes of one key each, outside a Cluster, with room to spare. ARGV holds the keys.
-- This is the hot path, and EVAL hashes its text on every call, so it is terse and spells out encoding.lua.
-- Returns how many stamps are new, or -1 if memory was full after all. Then it leaves out the keys that have
-- no stamp, unless the hash has packed ones, which it cannot look into.
local call,pack,k,h=redis.call,struct.pack,ARGV,KEYS[1]
local n=redis.pcall('HINCRBY',h,'__lcnproxy:counter',#k)
if type(n)=='table' then
    call('HDEL',h,'__lcnproxy:')
    k={}
    for _,a in ipairs(ARGV) do
        k[#k+1]=(call('HGET',h,a) or call('HGET',h,'__lcnproxy:layout')) and a or nil
    end
    if #k==0 then return -1 end
    n=call('HINCRBY',h,'__lcnproxy:counter',#k)
end
-- The list is made at its full size, since growing it would cost as much as filling it.
local t,f=call('TIME'),{unpack(k,1,2*#k)}
t,n=t[1]*1000+t[2]/1000,n-#k
for i=1,#k do f[2*i-1]=k[i] f[2*i]=pack('>I7I6',n+i,t) end
n=call('HSET',h,unpack(f))
return k==ARGV and n or -1
