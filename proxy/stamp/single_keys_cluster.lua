-- single_keys.lua for a Cluster. ARGV holds the hash with the node's counter, the proxy's floor (batch.c),
-- and then a stamps hash and a key for each write. Returns the same, and then the last number given out.
local call,pack,a,C,new=redis.pcall,struct.pack,ARGV,'__lcnproxy:counter',0
local t,full,failure=redis.call('TIME')
t=t[1]*1000000+t[2]
local n=math.max(t-1,tonumber(a[2]),tonumber(call('HGET',a[1],C)) or 0)
t=t/1000
for i=3,#a,2 do
    n=n+1
    local r=not full and call('HSET',a[i],a[i+1],pack('>I7I6',n,t))
    if r==1 then new=new+1 elseif r~=0 then
        -- One slot that fails must not keep the others from being stamped ahead of their writes.
        full=call('HDEL',a[i],'__lcnproxy:') and -1
        r=(call('HGET',a[i],a[i+1]) or call('HGET',a[i],'__lcnproxy:layout')) and
            call('HSET',a[i],a[i+1],pack('>I7I6',n,t))
        if type(r)=='table' then failure=r end
    end
end
call('HSET',a[1],C,string.format('%d',n))
return failure or {full or new,n}
