-- Opens every script. The proxy appends the database to the arguments, because its own connections stay in
-- database 0: a separate SELECT that failed would leave the script running in the wrong one.
local call = redis.call
do
    local db = table.remove(ARGV)
    if db ~= '0' then call('SELECT', db) end
end
